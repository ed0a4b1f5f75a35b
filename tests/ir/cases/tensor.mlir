// passes: canonicalize

// folds
// run: => 7 : i32; 4 : i32; 5 : i32; 0 : i32; 2 : index
func.func @main() -> (i32, i32, i32, i32, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %splat = arith.constant dense<7> : tensor<2x2xi32>
  %dense = arith.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi32>
  %sparse = arith.constant sparse<[[0, 1]], [5]> : tensor<2x2xi32>
  %cast = tensor.cast %dense : tensor<2x2xi32> to tensor<?x?xi32>
  %unranked = tensor.cast %dense : tensor<2x2xi32> to tensor<*xi32>
  %0 = tensor.extract %splat[%c1, %c0] : tensor<2x2xi32>
  %1 = tensor.extract %cast[%c1, %c1] : tensor<?x?xi32>
  %2 = tensor.extract %sparse[%c0, %c1] : tensor<2x2xi32>
  %3 = tensor.extract %sparse[%c1, %c1] : tensor<2x2xi32>
  %4 = tensor.dim %unranked, %c1 : tensor<*xi32>
  return %0, %1, %2, %3, %4 : i32, i32, i32, i32, index
}

// -----

// An index out of range is not folded.
// check: tensor.extract
// evaluate: => fails: the index is out of range
func.func @main() -> i32 {
  %c2 = arith.constant 2 : index
  %dense = arith.constant dense<[1, 2]> : tensor<2xi32>
  %0 = tensor.extract %dense[%c2] : tensor<2xi32>
  return %0 : i32
}

// -----

// A chain of casts folds, unless the first checks what the second does not.
// check: tensor.cast %arg0 : tensor<?x?xf32> to tensor<4x?xf32>
// check: to tensor<?x8xf32>
// check: tensor.cast %arg0 : tensor<?x?xf32> to tensor<4x8xf32>
// check: return %arg0
func.func @main(%x: tensor<?x?xf32>) -> (tensor<?x?xf32>, tensor<?x8xf32>, tensor<4x8xf32>) {
  %unranked = tensor.cast %x : tensor<?x?xf32> to tensor<*xf32>
  %0 = tensor.cast %unranked : tensor<*xf32> to tensor<?x?xf32>
  %rows = tensor.cast %x : tensor<?x?xf32> to tensor<4x?xf32>
  %1 = tensor.cast %rows : tensor<4x?xf32> to tensor<?x8xf32>
  %2 = tensor.cast %rows : tensor<4x?xf32> to tensor<4x8xf32>
  return %0, %1, %2 : tensor<?x?xf32>, tensor<?x8xf32>, tensor<4x8xf32>
}

// -----

// Each tensor op folds on constants.
// folds
// run: => dense<[[[24], [66]]]> : tensor<1x2x1xi32>
func.func @main() -> tensor<1x2x1xi32> {
  %fill = arith.constant dense<1> : tensor<i32>
  %counting = gl.generate : tensor<2xi32> {
  ^bb0(%i: index):
    %0 = arith.index_cast %i : index to i32
    gl.yield(%0)
  }
  %rest = arith.constant dense<[2, 3]> : tensor<2xi32>
  %joined = gl.concat<axis = 0>(%counting, %rest) : tensor<4xi32>
  %padded = gl.view<(i, j) -> (2 * i + j) where j in [0, 2)>(%joined, %fill) : tensor<2x3xi32>
  %product = gl.contract<lhs = [0, 2], rhs = [1, 2]>(%padded, %padded) : tensor<2x2xi32>
  %image = gl.view<(n, c, x) -> (c, x)>(%product) : tensor<1x2x2xi32>
  %filter = arith.constant dense<[[[1], [1]], [[2], [3]]]> : tensor<2x2x1xi32>
  %features = gl.convolve<strides = [1], dilations = [1], groups = 1>(%image, %filter) : tensor<1x2x2xi32>
  %sums = gl.reduce<axes = [2], identities = [0]>(%features) : tensor<1x2x1xi32> {
  ^bb0(%a: i32, %b: i32):
    %0 = arith.addi %a, %b : i32
    gl.yield(%0)
  }
  return %sums : tensor<1x2x1xi32>
}

// -----

// Views merge, and a reshape and its inverse cancel. A symbolic size is known by name.
// absent: gl.view
// check: gl.size<s0>
!rows = tensor<?x6xf32, #gl.sizes<s0>>
func.func @main(%x: !rows) -> (!rows, index) {
  %c0 = arith.constant 0 : index
  %flat = gl.view<(i) -> (i floordiv 6, i mod 6)>(%x) : tensor<?xf32, #gl.sizes<s0 * 6>>
  %back = gl.view<(i, j) -> (i * 6 + j)>(%flat) : !rows
  %size = tensor.dim %back, %c0 : !rows
  return %back, %size : !rows, index
}

// -----

// A dispatch region runs as it stands, and keeps its own constants.
// check: gl.dispatch_region
// check: dense<2.0>
// run: dense<[1.0, 2.0, 3.0]> : tensor<3xf32> => dense<[2.0, 4.0, 6.0]> : tensor<3xf32>
func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %0 = gl.dispatch_region[%c3, %c1, %c1](%x) : tensor<3xf32> {
  ^bb0(%input: tensor<3xf32>):
    %two = arith.constant dense<2.0> : tensor<3xf32>
    %1 = arith.mulf %input, %two : tensor<3xf32>
    gl.yield(%1)
  }
  return %0 : tensor<3xf32>
}

// -----
// passes: name-sizes, canonicalize

// Elementwise ops on bare `?` sizes run, at any size that their operands share.
// check: gl.require<z1 == z0
// run: dense<[1.0, 2.0]> : tensor<2xf32>; dense<[3.0, 1.0]> : tensor<2xf32> => dense<[4.0, 2.0]> : tensor<2xf32>; dense<[4, 3]> : tensor<2xi32>
// run: dense<> : tensor<0xf32>; dense<> : tensor<0xf32> => dense<> : tensor<0xf32>; dense<> : tensor<0xi32>
// run: dense<1.0> : tensor<2xf32>; dense<1.0> : tensor<3xf32> => fails: the tensors differ in the size of
func.func @main(%x: tensor<?xf32>, %y: tensor<?xf32>) -> (tensor<?xf32>, tensor<?xi32>) {
  %sum = arith.addf %x, %y : tensor<?xf32>
  %less = arith.cmpf olt, %x, %y : tensor<?xf32>
  %chosen = arith.select %less, %sum, %x : tensor<?xi1>, tensor<?xf32>
  %whole = arith.fptosi %sum : tensor<?xf32> to tensor<?xi32>
  return %chosen, %whole : tensor<?xf32>, tensor<?xi32>
}

// -----

// They run through casts, loops, branches and calls.
// run: dense<[1, 2]> : tensor<2xi32>; 3 : index; true => dense<[71, 142]> : tensor<2xi32>
// run: dense<[1, 2]> : tensor<2xi32>; 0 : index; false => dense<[1, 2]> : tensor<2xi32>
func.func @main(%x: tensor<?xi32>, %n: index, %flag: i1) -> tensor<?xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %static = arith.constant dense<[9, 18]> : tensor<2xi32>
  %cast = tensor.cast %static : tensor<2xi32> to tensor<?xi32>
  %looped = scf.for %i = %c0 to %n step %c1 iter_args(%y = %x) -> tensor<?xi32> {
    %unranked = tensor.cast %y : tensor<?xi32> to tensor<*xi32>
    %twice = func.call @twice(%unranked) : (tensor<*xi32>) -> tensor<*xi32>
    %ranked = tensor.cast %twice : tensor<*xi32> to tensor<?xi32>
    %next = arith.addi %ranked, %cast : tensor<?xi32>
    scf.yield %next : tensor<?xi32>
  }
  %result = arith.select %flag, %looped, %x : tensor<?xi32>
  return %result : tensor<?xi32>
}
// passes: inline, symbol-dce, name-sizes, canonicalize
func.func private @twice(%x: tensor<*xi32>) -> tensor<*xi32> {
  %0 = arith.addi %x, %x : tensor<*xi32>
  return %0 : tensor<*xi32>
}

// -----

// run: dense<[[1.0, 4.0], [9.0, 16.0]]> : tensor<2x2xf32>; true => dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>; 2 : index
func.func @main(%x: tensor<?x?xf32>, %flag: i1) -> (tensor<?x2xf32>, index) {
  %c0 = arith.constant 0 : index
  %negated = arith.negf %x : tensor<?x?xf32>
  cf.cond_br %flag, ^join(%negated : tensor<?x?xf32>), ^join(%x : tensor<?x?xf32>)
^join(%y: tensor<?x?xf32>):
  %positive = math.absf %y : tensor<?x?xf32>
  %narrow = tensor.cast %positive : tensor<?x?xf32> to tensor<?x2xf32>
  %root = math.sqrt %narrow : tensor<?x2xf32>
  %rows = tensor.dim %root, %c0 : tensor<?x2xf32>
  return %root, %rows : tensor<?x2xf32>, index
}
