// passes: canonicalize

// A dispatch over a constant workload becomes static, and one over an empty workload goes.
// check: seq.static_dispatch @library::@kernel[6, 1, 1](%arg0)
// check: seq.dynamic_dispatch @library::@kernel[%arg1, %c1, %c1](%arg0)
// absent: [0,
// absent: %c0
gl.executable @library {
  gl.entry @kernel(%out: memref<?xf32> write) tile [1, 1, 1] workgroup [1, 1, 1] {}
}
func.func @main(%buffer: memref<2x3xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %cast = memref.cast %buffer : memref<2x3xf32> to memref<?x?xf32>
  %length = seq.length(%cast) : index
  seq.dynamic_dispatch @library::@kernel[%length, %c1, %c1](%cast)
  seq.dynamic_dispatch @library::@kernel[%n, %c1, %c1](%cast)
  seq.dynamic_dispatch @library::@kernel[%c0, %c1, %c1](%cast)
  return
}

// -----

// With a static shape, offsets and ranges are constants, and so copies and fills are static.
// check: seq.static_copy<from = 2, to = 6, length = 6>(%arg0, %arg0)
// check: seq.static_fill<i16 -2, offset = 0, length = 2>(%arg0)
// absent: seq.compute
// run: dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi16> => dense<[[-2, 2, 3], [2, 3, 4]]> : tensor<2x3xi16>
func.func @main(%buffer: memref<2x3xi16>) -> memref<2x3xi16> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %value = arith.constant -2 : i16
  %rows, %columns = seq.shape(%buffer) : index, index
  %second = seq.compute_offset<element_bytes = 2>(%rows, %columns, %c0, %c1) : index
  %start, %bytes = seq.compute_range<element_bytes = 2>(%rows, %columns, %c1, %c0, %c1, %columns) : index, index
  seq.dynamic_copy(%buffer, %second, %buffer, %start, %bytes)
  seq.dynamic_fill(%buffer, %value, %c0, %second)
  return %buffer : memref<2x3xi16>
}

// -----

// With a dynamic one they stay. The last copy of a pattern is cut short.
// check: seq.compute_range
// check: seq.dynamic_fill
// run: dense<0> : tensor<2x3xi8>; 1 : index; 3 : index => dense<[[0, 0, 0], [1, 2, 1]]> : tensor<2x3xi8>; 6 : index
// run: dense<0> : tensor<3x3xi8>; 2 : index; 2 : index => fails: is not contiguous
// run: dense<0> : tensor<2x3xi8>; 2 : index; 3 : index => fails: is out of range
func.func @main(%buffer: memref<?x?xi8>, %height: index, %width: index) -> (memref<?x?xi8>, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %pattern = arith.constant 0x0201 : i16
  %rows, %columns = seq.shape(%buffer) : index, index
  %start, %bytes = seq.compute_range<element_bytes = 1>(%rows, %columns, %c1, %c0, %height, %width) : index, index
  seq.dynamic_fill(%buffer, %pattern, %start, %bytes)
  %length = seq.length(%buffer) : index
  return %buffer, %length : memref<?x?xi8>, index
}

// -----

// run: 8 : index => dense<[1.5, 2.5]> : tensor<2xf32>
// run: 9 : index => fails: outside
func.func @main(%bytes: index) -> memref<2xf32> {
  %c0 = arith.constant 0 : index
  %values = arith.constant dense<[1.5, 2.5]> : tensor<2xf32>
  %constant = seq.constant(%values) : memref<2xf32>
  %copy = memref.alloc() : memref<2xf32>
  seq.dynamic_copy(%constant, %c0, %copy, %c0, %bytes)
  return %copy : memref<2xf32>
}

// -----

// A range that folding shows to be outside its buffer is found at compile time.
// error after passes: 16 bytes at offset 4 are outside memref<4xf32>
func.func @main(%buffer: memref<4xf32>, %value: f32) {
  %four = seq.length(%buffer) : index
  %bytes = arith.muli %four, %four : index
  seq.dynamic_fill(%buffer, %value, %four, %bytes)
  return
}

// -----

// run: dense<[[1, 2]]> : tensor<1x2xi8>; dense<[3, 4]> : tensor<2xi8> => dense<[[1, 2], [3, 4]]> : tensor<2x2xi8>
func.func @main(%rows: tensor<1x2xi8>, %row: tensor<2xi8>) -> tensor<2x2xi8> {
  %0 = gl.append(%rows, %row) : tensor<2x2xi8>
  return %0 : tensor<2x2xi8>
}
