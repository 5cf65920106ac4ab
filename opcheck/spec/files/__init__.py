"""Files of tensors that a spec names. Only their headers are read here; `cases.data.files` reads values."""
