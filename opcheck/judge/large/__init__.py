"""Large cases: which calls one stands for, and the verdict on each from the small call's oracle."""
