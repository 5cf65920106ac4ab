# Drafted by `opcheck known` from a run at level standard, seed 0.
# opcheck 0.1.0, python 3.11.7, torch 2.13.0+cpu, numpy 2.4.6, kernels 70767009
# Give each entry its real reason, and a `ticket` and `versions` where it has them.

- op: torch.masked_fill
  backend: kernels.py
  status: error
  check: output
  cause: raised
  reason: "Not yet triaged: RuntimeError: no tiling for this shape"

- op: torch.nn.functional.softplus
  backend: kernels.py
  status: mismatch
  check: [output, grad]
  cause: [non-finite, value]
  reason: "Not yet triaged: expected inf, got nan"

- op: torch.special.expit
  backend: kernels.py
  case: "special.expit/float32/9,normal/9b44e14738"
  status: mismatch
  check: output
  cause: value
  reason: "Not yet triaged: expected 0.571368463, got 0.577082157 (95,860 ULP)"
