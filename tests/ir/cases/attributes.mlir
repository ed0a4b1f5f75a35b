// check: test.a = true, test.b = -1 : i8, test.c = 7 : i64, test.d = 1.5 : f64, test.e = 0x7FC00001 : f32, test.f = -0.0 : f16
// check: test.g = "text", test.h = [1 : i64, ["x", unit]], test.i = {flag, "odd key" = f32}, test.j = tensor<?xi1>
// check: test.k = @a::@"b c", test.l = affine_map<(d0, d1)[s0] -> (d0 * 2 + s0, d1 mod 4)>
// check: test.m = affine_set<(d0)[s0] : (d0 - 1 >= 0, -d0 + s0 >= 0, d0 mod 2 == 0)>
func.func @main() attributes {
  test.b = 255 : i8, test.a = true, test.c = 7, test.d = 1.5, test.e = 0x7FC00001 : f32, test.f = -0.0 : f16,
  test.g = "text", test.h = [1, ["x", unit]], test.i = {"odd key" = f32, flag}, test.j = tensor<?xi1>,
  test.k = @a::@"b c", test.l = affine_map<(i, j)[n] -> (n + i + i, j mod 4)>,
  test.m = affine_set<(i)[n] : (i >= 1, i <= n, i mod 2 == 0)>
} { return }

// -----

// check: dense<3> : tensor<2x2xi8>
// check: dense<[[1.0, 1.0e-7], [0x7F800000, 3.4028235e38]]> : tensor<2x2xf32>
// check: dense<[true, false, true]> : tensor<3xi1>
// check: dense<[1, -2]> : vector<2xi16>
// check: dense<[-8, 7, -1]> : tensor<3xi4>
// check: dense<> : tensor<0x3xf32>
// check: sparse<[[0, 1], [2, 0]], [5, 6]> : tensor<3x2xi32>
// check: sparse<[[1], [3]], [2.0, 2.0]> : tensor<4xf32>
func.func @main() {
  %0 = arith.constant dense<[[3, 3], [3, 3]]> : tensor<2x2xi8>
  %1 = arith.constant dense<[[1.0, 1.0e-7], [0x7F800000, 3.40282347E+38]]> : tensor<2x2xf32>
  %2 = arith.constant dense<"0x010001"> : tensor<3xi1>
  %3 = arith.constant dense<"0x0100FEFF"> : vector<2xi16>
  %4 = arith.constant dense<[8, 7, 15]> : tensor<3xi4>
  %5 = arith.constant dense<> : tensor<0x3xf32>
  %6 = arith.constant sparse<[[2, 0], [0, 1]], [6, 5]> : tensor<3x2xi32>
  %7 = arith.constant sparse<[[1], [3]], 2.0> : tensor<4xf32>
  return
}

// -----

// check: dense_resource<weights> : tensor<2xf32>
// check: weights: "0x080000000000803F00000040"
// run: dense<[3.0, 4.0]> : tensor<2xf32> => dense<[3.0, 8.0]> : tensor<2xf32>
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = arith.constant dense_resource<weights> : tensor<2xf32>
  %1 = arith.mulf %x, %0 : tensor<2xf32>
  return %1 : tensor<2xf32>
}
{-# dialect_resources: { builtin: { weights: "0x040000000000803F00000040" } } #-}

// -----

// Each op has its own place for attributes.
// check: arith.constant {test.a} 1 : index
// check: arith.addi %c1, %c1 {test.b} : index
// check: memref.dim {test.c} %arg0
// check: } {test.d}
// check: func.return {test.e}
func.func @main(%m: memref<2x?xf32>) {
  %0 = arith.constant {test.a} 1 : index
  %1 = arith.addi %0, %0 {test.b} : index
  %2 = memref.dim {test.c} %m, %0 : memref<2x?xf32>
  scf.for %i = %0 to %1 step %2 {
  } {test.d}
  return {test.e}
}
