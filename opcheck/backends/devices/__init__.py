"""The torch devices on which eager calls run: the host, any accelerator, and Ascend NPUs."""
