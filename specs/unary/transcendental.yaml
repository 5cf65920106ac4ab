- {op: torch.exp, family: unary, dtypes: &all [floats, integers, bool, complex], points: [11.09, 88.72, 87.33, 103.97]}
- {op: torch.exp2, family: unary, points: [1, 16, 24, 126, 128, 149]}
- {op: torch.expm1, family: unary, dtypes: *all, points: [11.09, 88.72]}
- op: torch.log
  family: unary
  dtypes: *all
  domain: [0, null]
  points: [1]
  also: &near_one [{data: {uniform: [0.98, 1.02]}}]
- {op: torch.log2, family: unary, dtypes: *all, domain: [0, null], points: [1, 2, 1024], also: *near_one}
- {op: torch.log10, family: unary, dtypes: *all, domain: [0, null], points: [1, 10, 1000], also: *near_one}
- {op: torch.log1p, family: unary, dtypes: *all, domain: [-1, null], points: [1]}

- op: torch.logit
  family: unary
  domain: [0, 1]
  points: [0.5, 1]
  options: {eps: [0.125, 0.001]}

- op: torch.sin
  family: unary
  dtypes: *all
  points: &turns [1.5707963267948966, 3.141592653589793, 6.283185307179586, 314.1592653589793]
  also: &far [{data: large}, {data: {uniform: [-60000, 60000]}}]
- {op: torch.cos, family: unary, dtypes: *all, points: *turns, also: *far}
- {op: torch.tan, family: unary, dtypes: *all, points: *turns, also: *far}
- op: torch.asin
  family: unary
  dtypes: *all
  domain: [-1, 1]
  points: [0.5, 1]
  also: &edge [{data: {uniform: [0.99, 1]}}]
- {op: torch.acos, family: unary, dtypes: *all, domain: [-1, 1], points: [0.5, 1], also: *edge}
- {op: torch.atan, family: unary, dtypes: *all, points: [1]}
- {op: torch.sinh, family: unary, dtypes: *all, points: &before_overflow [11.5, 89.0, 89.4]}
- {op: torch.cosh, family: unary, dtypes: *all, points: *before_overflow}
- {op: torch.asinh, family: unary, dtypes: *all}
- {op: torch.acosh, family: unary, dtypes: *all, domain: [1, null], points: [1], also: [{data: {uniform: [1, 1.01]}}]}
- {op: torch.atanh, family: unary, dtypes: *all, domain: [-1, 1], points: [1], also: *edge}
- {op: torch.sinc, family: unary, points: [0.5, 1, 2]}
- {op: torch.erf, family: unary}
- {op: torch.erfc, family: unary, also: [{data: {uniform: [2, 10]}}]}
- {op: torch.erfinv, family: unary, domain: [-1, 1], points: [0.7, 1], also: *edge}
- {op: torch.lgamma, family: unary, points: [0.5, 1, 2, 3]}
- {op: torch.digamma, family: unary, points: [0.5, 1, 1.4616321449683622, 2, 10]}
