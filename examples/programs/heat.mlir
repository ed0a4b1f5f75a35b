// Heat spreads along a rod whose ends are held at 90 and 0 degrees. Each step runs on the GPU, and the host loops
// until the GPU says that no cell has changed by more than the tolerance.
//
//   gridloom run examples/programs/heat.mlir --input tolerance=0.001

func.func @step(%rod: tensor<8xf32>) -> (tensor<8xf32>, tensor<1xf32>) {
  %hot = arith.constant dense<90.0> : tensor<f32>
  %cold = arith.constant dense<0.0> : tensor<f32>
  %half = arith.constant dense<0.5> : tensor<8xf32>
  %left = gl.view<(d0) -> (d0 - 1) where d0 - 1 in [0, 8)>(%rod, %hot) : tensor<8xf32>
  %right = gl.view<(d0) -> (d0 + 1) where d0 + 1 in [0, 8)>(%rod, %cold) : tensor<8xf32>
  %sum = arith.addf %left, %right : tensor<8xf32>
  %next = arith.mulf %sum, %half : tensor<8xf32>

  %difference = arith.subf %next, %rod : tensor<8xf32>
  %change = math.absf %difference : tensor<8xf32>
  %largest = gl.reduce<axes = [0], identities = [0.0]>(%change) : tensor<1xf32> {
  ^bb0(%a: f32, %b: f32):
    %larger = arith.maximumf %a, %b : f32
    gl.yield(%larger)
  }
  return %next, %largest : tensor<8xf32>, tensor<1xf32>
}

func.func @main(%tolerance: f32 {gl.name = "tolerance"}) -> (tensor<8xf32> {gl.name = "rod"}, index {gl.name = "steps"}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %start = arith.constant dense<0.0> : tensor<8xf32>
  cf.br ^loop(%start, %c1 : tensor<8xf32>, index)

^loop(%rod: tensor<8xf32>, %steps: index):
  %next, %largest = call @step(%rod) : (tensor<8xf32>) -> (tensor<8xf32>, tensor<1xf32>)
  // The only place where the host waits for the GPU.
  %change = tensor.extract %largest[%c0] : tensor<1xf32>
  %goes_on = arith.cmpf ogt, %change, %tolerance : f32
  %more = arith.addi %steps, %c1 : index
  cf.cond_br %goes_on, ^loop(%next, %more : tensor<8xf32>, index), ^done

^done:
  return %next, %steps : tensor<8xf32>, index
}
