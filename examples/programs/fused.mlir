// x * tanh(log(1 + exp(x))), the Mish activation, over a vector of any length. The four ops become one kernel.
//
//   gridloom run examples/programs/fused.mlir --input 'x=[-1, 0, 1, 2]'
//   gridloom compile examples/programs/fused.mlir --emit wgsl

func.func @main(%x: tensor<?xf32> {gl.name = "x"}) -> (tensor<?xf32> {gl.name = "mish"}) {
  %exp = math.exp %x : tensor<?xf32>
  %softplus = math.log1p %exp : tensor<?xf32>
  %gate = math.tanh %softplus : tensor<?xf32>
  %mish = arith.mulf %x, %gate : tensor<?xf32>
  return %mish : tensor<?xf32>
}
