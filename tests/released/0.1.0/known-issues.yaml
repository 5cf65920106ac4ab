- op: torch.special.expit
  backend: kernels.py
  dtype: [float16, float32]
  case: "*/33*"
  status: mismatch
  check: output
  cause: value
  reason: Off by one percent.
  ticket: "#1234"
  versions: {torch: ">=2.6"}
