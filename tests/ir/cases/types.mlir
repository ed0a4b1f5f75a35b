// check: (i1, i2, i4, i8, i16, i32, i64, index, f16, bf16, f32, f64)
// check: (f4E2M1FN, f8E4M3FN, f8E4M3FNUZ, f8E5M2, f8E5M2FNUZ, f8E8M0FNU)
// check: (vector<4xf32>, vector<2x3xi1>, tensor<f32>, tensor<0x4xf32>, tensor<?x0x?xi8>, tensor<*xindex>)
// check: ((i32) -> i32, () -> (), (f32) -> (i1, i1), () -> (() -> i1)) -> (() -> ())
func.func private @plain(i1, i2, i4, i8, i16, i32, i64, index, f16, bf16, f32, f64)
func.func private @narrow(f4E2M1FN, f8E4M3FN, f8E4M3FNUZ, f8E5M2, f8E5M2FNUZ, f8E8M0FNU)
func.func private @arrays(vector<4xf32>, vector<2x3xi1>, tensor<f32>, tensor<0x4xf32>, tensor<? x 0 x ? x i8>, tensor<*xindex>)
func.func private @functions((i32) -> (i32), () -> (), (f32) -> (i1, i1), () -> (() -> i1)) -> (() -> ())

// -----

// An identity layout and memory space 0 are the defaults.
// check: (memref<4xf32>, memref<?xf32, 1>, memref<8xf32, 3>, memref<*xf32, 1>)
// check: (memref<4x8xf32, affine_map<(d0, d1) -> (d1, d0)>, 1>, memref<?xi8, affine_map<(d0)[s0] -> (d0 + s0)>>)
// check: (memref<4x8xf32, strided<[8, 1]>>, memref<?x8xf32, strided<[?, -1], offset: ?>, 1>)
#transposed = affine_map<(i, j) -> (j, i)>
func.func private @spaces(memref<4xf32, affine_map<(i) -> (i)>, 0>, memref<?xf32, 1 : i32>, memref<8xf32, #gpu.address_space<workgroup>>, memref<*xf32, 1>)
func.func private @maps(memref<4x8xf32, #transposed, 1>, memref<?xi8, affine_map<(i)[offset] -> (i + offset)>>)
func.func private @strides(memref<4x8xf32, strided<[8, 1], offset: 0>>, memref<?x8xf32, strided<[?, -1], offset: ?>, 1>)

// -----

// Sizes print in their normal form.
// check: tensor<?x3x?x?xf32, #gl.sizes<s0 * 2 + 2, ?, (z1 + 1) floordiv 2>>
func.func @main(%x: tensor<?x3x?x?xf32, #gl.sizes<2 * (s0 + 1), ?, z1 ceildiv 2>>) { return }

// -----

// check: (%arg0: tensor<2xi8> {gl.name = "pixels", gl.unsigned}) -> (tensor<2xi8> {gl.name = "größe \"1\"\0A"})
func.func @main(%x: tensor<2xi8> {gl.unsigned, gl.name = "pixels"}) -> (tensor<2xi8> {gl.name = "größe \221\"\n"}) {
  return %x : tensor<2xi8>
}
