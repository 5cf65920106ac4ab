"""Backends run one call and return tensors or a typed refusal. They judge nothing."""
