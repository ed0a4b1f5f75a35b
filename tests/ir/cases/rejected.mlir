func.func private @f(ui8) // error: integers are signless

// -----

func.func private @f(i7) // error: expected a type, not `i7`

// -----

func.func private @f(vector<?xf32>) // error: a vector's sizes must be positive

// -----

func.func private @f(tensor<4294967296x4294967296xf32>) // error: at most 64 axes and 2^56 elements

// -----

func.func private @f(memref<4xf32, 2>) // error: the memory space 0 (device), 1 (host) or 3

// -----

func.func private @f(memref<4xf32, affine_map<(i, j) -> (i)>>) // error: this layout is for 2 axes, but the memref has 1

// -----

func.func private @f(memref<4xf32, #missing>) // error: #missing is not defined

// -----

func.func private @f(tensor<?xf32, #gl.sizes<s0 mod 0>>) // error: a divisor must be positive

// -----

func.func private @f(tensor<?xf32, #gl.sizes<s0, s1>>) // error: for each `?`

// -----

func.func @main() {
  %0 = arith.constant 256 : i8 // error: 256 does not fit in i8
  return
}

// -----

func.func @main() {
  %0 = arith.constant -129 : i8 // error: -129 does not fit in i8
  return
}

// -----

func.func @main() {
  %0 = arith.constant 1.5 : i32 // error: expected an integer
  return
}

// -----

func.func @main() {
  %0 = arith.constant 1 : f32 // error: a decimal point
  return
}

// -----

func.func @main() {
  %0 = arith.constant 1 : tensor<2xi32> // error: a number cannot have type
  return
}

// -----

func.func @main() {
  %0 = arith.constant dense<[1, 2]> : tensor<3xi32> // error: this list has 2 items, but the type calls for 3
  return
}

// -----

func.func @main() {
  %0 = arith.constant dense<1> : tensor<?xi32> // error: static shape
  return
}

// -----

func.func @main() {
  %0 = arith.constant dense<"0x010203"> : tensor<2xi16> // error: there are 3 bytes
  return
}

// -----

func.func @main() {
  %0 = arith.constant sparse<[[2]], [1]> : tensor<2xi32> // error: not an index into the shape [2]
  return
}

// -----

func.func @main() {
  %0 = arith.constant dense_resource<w> : tensor<2xi32> // error: the resource "w" is neither
  return
}

// -----

func.func @main() {
  %0 = "arith.constant"() <{value = 1 : i32}> : () -> i64 // error: a `value` of its result's type
  return
}

// -----

func.func @main() {
  linalg.matmul // error: there is no op `linalg.matmul`
  return
}

// -----

func.func @main(%x: i1) {
  cf.assert %x, "open // error: a string that is not closed
  return
}

// -----

func.func @main(%x: i32) {
  %0 = arith.addi %x, %y : i32 // error: %y is not defined
  return
}

// -----

func.func @main(%x: i32) {
  %x = arith.addi %x, %x : i32 // error: %x is defined twice
  return
}

// -----

func.func @main(%x: i32) {
  %0 = arith.addi %x, %0 : i32 // error: operand 1 is not defined on every path
  return
}

// -----

func.func @main(%x: i32) {
  %0, %1 = arith.addi %x, %x : i32 // error: has 1 results, but 2 are named
  return
}

// -----

func.func @main(%x: i32) {
  %0 = arith.addi %x : i32 // error: it takes 2 operands, not 1
  return
}

// -----

func.func @main(%x: i32, %y: i64) {
  %0 = arith.addi %x, %y : i32 // error: has type i64, but is used as i32
  return
}

// -----

func.func @main(%x: i32, %y: i64) {
  %0 = "arith.andi"(%x, %y) : (i32, i64) -> i32 // error: must have the same type
  return
}

// -----

func.func @main(%x: f32) {
  %0 = arith.divsi %x, %x : f32 // error: it takes integers
  return
}

// -----

func.func @main(%x: i32) {
  %0 = arith.mulf %x, %x : i32 // error: it takes floats
  return
}

// -----

func.func @main(%x: i32) {
  %0 = arith.extsi %x : i32 to i16 // error: cannot turn i32 into i16
  return
}

// -----

func.func @main(%x: i32) {
  %0 = arith.cmpi olt, %x, %x : i32 // error: expected one of eq, ne
  return
}

// -----

func.func @main(%x: tensor<2xf32>) {
  %0 = "arith.cmpf"(%x, %x) <{predicate = 1}> : (tensor<2xf32>, tensor<2xf32>) -> i1 // error: its results must be [tensor<2xi1>]
  return
}

// -----

func.func @main(%c: tensor<3xi1>, %x: tensor<2xf32>) {
  %0 = arith.select %c, %x, %x : tensor<3xi1>, tensor<2xf32> // error: its condition must be i1 or tensor<2xi1>
  return
}

// -----

func.func @main() {
  cf.br ^missing // error: there is no block ^missing
^end:
  return
}

// -----

func.func @main(%x: i32) {
  cf.br ^next(%x : i32) // error: the block's arguments must be [i64]
^next(%y: i64):
  return
}

// -----

func.func @main(%c: i1) {
  cf.cond_br %c, ^next, ^next(%c, %c : i1, i1) // error: takes 1 arguments, not 0
^next(%y: i1):
  return
}

// -----

func.func @main(%c: i32) {
  cf.cond_br %c, ^next, ^next // error: its condition must be i1
^next:
  return
}

// -----

func.func @main(%c: i1) {
  cf.cond_br %c, ^side, ^join
^side:
  %0 = arith.xori %c, %c : i1
  cf.br ^join
^join:
  cf.assert %0, "no" // error: not defined on every path
  return
}

// -----

func.func @main(%x: i32) {
  %0 = arith.addi %x, %x : i32 // error: must end with a terminator
}

// -----

func.func @main() {
  return // error: it must be last in its block
  return
}

// -----

func.func @main(%x: i64) -> i32 {
  return %x : i64 // error: its operands must be [i32], not [i64]
}

// -----

func.func @main() {
  call @missing() : () -> () // error: there is no function @missing
  return
}

// -----

func.func @main(%x: i32) {
  call @main() : () -> () // error: its arguments must be [i32], not []
  return
}

// -----

func.func @main() {
  %0 = call @main() : () -> i32 // error: its results must be [], not [i32]
  return
}

// -----

func.func @main() {
  %0 = func.constant @main : () -> i32 // error: its results must be [() -> ()]
  return
}

// -----

func.func @main(%f: (i32) -> ()) {
  "func.call_indirect"(%f) : ((i32) -> ()) -> () // error: its arguments must be [i32]
  return
}

// -----

func.func private @f()
func.func private @f() // error: @f is defined twice

// -----

%0 = arith.constant 1 : i32 // error: a module holds only functions and executables

// -----

func.func @main(%c: i1) {
  %0 = scf.if %c -> i1 { // error: it needs an else
    scf.yield %c : i1
  }
  return
}

// -----

func.func @main(%c: i1) {
  scf.if %c {
    func.return // error: it cannot end this region of scf.if
  }
  return
}

// -----

func.func @main(%n: index) {
  %c0 = arith.constant 0 : index
  scf.for %i = %n to %n step %c0 {} // error: its step must be positive
  return
}

// -----

func.func @main() {
  %0 = memref.alloc() : memref<?xf32> // error: one index for each dynamic size
  return
}

// -----

func.func @main() {
  %0 = memref.alloc() : memref<4xf32, strided<[1], offset: ?>> // error: 1 layout symbols
  return
}

// -----

func.func @main(%n: i32) {
  %0 = memref.alloc(%n) : memref<?xf32> // error: needs an index
  return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  memref.dealloc %x : tensor<4xf32> // error: it takes one memref
  return
}

// -----

func.func @main(%m: memref<4xf32>) {
  %c1 = arith.constant 1 : index
  %0 = memref.dim %m, %c1 : memref<4xf32> // error: has no axis 1
  return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  %minus = arith.constant -1 : index
  %0 = tensor.dim %x, %minus : tensor<4xf32> // error: has no axis -1
  return
}

// -----

func.func @main(%m: memref<4x4xf32>, %i: index) {
  %0 = memref.load %m[%i] : memref<4x4xf32> // error: one index for each axis
  return
}

// -----

func.func @main(%m: memref<4xf32>, %i: index) {
  memref.store %i, %m[%i] : memref<4xf32> // error: index is not an element of memref<4xf32>
  return
}

// -----

func.func @main(%x: tensor<4xf32>, %i: i32) {
  %0 = tensor.extract %x[%i] : tensor<4xf32> // error: one index for each axis
  return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  %0 = tensor.cast %x : tensor<4xf32> to tensor<4xi32> // error: cannot describe the same array
  return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  %0 = tensor.cast %x : tensor<4xf32> to tensor<5xf32> // error: cannot describe the same array
  return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  %0 = tensor.cast %x : tensor<4xf32> to tensor<?x?xf32> // error: cannot describe the same array
  return
}

// -----

func.func @main(%x: memref<4xf32>) {
  %0 = memref.cast %x : memref<4xf32> to memref<4xf32, 1> // error: cannot describe the same array
  return
}

// -----

func.func @main(%x: memref<4xf32>) {
  %0 = memref.cast %x : memref<4xf32> to memref<4xf32, strided<[2]>> // error: cannot describe the same array
  return
}

// -----

func.func @main(%x: memref<*xf32>) {
  %0 = memref.cast %x : memref<*xf32> to memref<*xf32> // error: cannot describe the same array
  return
}

// -----

func.func @main(%h: memref<4xf32, 1>, %d: memref<4xf32>, %i: index) {
  memref.dma_start %h[%i, %i], %d[], %i, %d[%i] : memref<4xf32, 1>, memref<4xf32>, memref<4xf32> // error: one index for each axis of memref<4xf32, 1>
  return
}

// -----

func.func @main(%h: memref<4xf32, 1>, %d: memref<4xf32>, %i: index) {
  memref.dma_start %h[%i], %d[%i], %i, %d[%i], %i : memref<4xf32, 1>, memref<4xf32>, memref<4xf32> // error: both stride operands or neither
  return
}

// -----

func.func @main(%h: memref<4xf32, 1>, %d: memref<4xf32>, %i: index) {
  memref.dma_start %d[%i], %d[%i], %i, %d[%i] : memref<4xf32>, memref<4xf32>, memref<4xf32> // error: different memory spaces
  return
}

// -----

func.func @main(%h: memref<4xf32, 1>, %d: memref<4xf32>, %i: index) {
  memref.dma_wait %d[], %i : memref<4xf32> // error: one index for each axis
  return
}

// -----

func.func @main(%x: tensor<2x3xf32>) {
  %0 = gl.contract<lhs = [0, 2], rhs = [2, 1]>(%x, %x) : tensor<2x3xf32> // error: do not give each loop exactly one size
  return
}

// -----

func.func @main(%x: tensor<2xf32>) {
  %0 = gl.concat<axis = 0>(%x, %x) : tensor<5xf32> // error: its results must be [tensor<4xf32>]
  return
}

// -----

func.func @main(%x: tensor<?xf32>) {
  %0 = gl.concat<axis = 0>(%x, %x) : tensor<?xf32> // error: needs a symbol for each `?`
  return
}

// -----

func.func @main(%x: tensor<2xf32>) {
  %0 = gl.view<(i) -> (i + 1)>(%x) : tensor<2xf32> // error: reads outside
  return
}

// -----

func.func @main(%x: tensor<2xf32>, %n: index) {
  %0 = gl.dispatch_region[%n, %n, %n] : tensor<2xf32> {
    gl.yield(%x) // error: comes from outside an isolated region
  }
  return
}

// -----

func.func @main(%i: index) {
  %0 = gl.generate : tensor<2xf32> {
^bb0(%j: index):
    gl.yield(%j) // error: its operands must be [f32]
  }
  return
}

// -----

func.func @main() {
  gl.barrier // error: it can only be in a kernel
  return
}

// -----

gl.executable @library {
  gl.entry @kernel(%in: memref<f32> read, %x: f32) tile [1, 1, 1] workgroup [1, 1, 1] {
    memref.store %x, %in[] : memref<f32> // error: binding 0, which is marked read
  }
}

// -----

gl.executable @library {
  gl.entry @kernel(%in: memref<f32> read, %x: f32) tile [1, 1, 1] workgroup [1, 1, 1] {
    %0 = memref.alloc() : memref<f32> // error: cannot be in a kernel
  }
}

// -----

gl.executable @library {
  gl.entry @kernel(%in: memref<f32> read, %x: f32) tile [1, 1, 1] workgroup [1, 1, 1] {
    %0 = memref.alloca() : memref<4xf32> // error: workgroup memory (space 3)
  }
}

// -----

gl.executable @library {
  gl.entry @kernel() tile [0, 1, 1] workgroup [1, 1, 1] {} // error: at least 1 along each axis
}

// -----

gl.executable @library {
  gl.entry @kernel(%in: memref<4xf32> read, %out: memref<4xf32> write) tile [1, 1, 1] workgroup [1, 1, 1] {}
}
func.func @main(%a: memref<4xf32>, %b: memref<4xf32>) {
  seq.static_dispatch @library::@other[1, 1, 1](%a, %b) // error: there is no entry point @library::@other
  return
}

// -----

gl.executable @library {
  gl.entry @kernel(%in: memref<4xf32> read, %out: memref<4xf32> write) tile [1, 1, 1] workgroup [1, 1, 1] {}
}
func.func @main(%a: memref<4xf32>, %b: memref<4xf32>) {
  seq.static_dispatch @library::@kernel[1, 1](%a, %b) // error: exactly three sizes
  return
}

// -----

gl.executable @library {
  gl.entry @kernel(%in: memref<4xf32> read, %out: memref<4xf32> write) tile [1, 1, 1] workgroup [1, 1, 1] {}
}
func.func @main(%a: memref<4xf32>, %b: memref<4xf32>, %n: index) {
  seq.dynamic_dispatch @library::@kernel[%n](%a, %b) // error: exactly three sizes
  return
}

// -----

gl.executable @library {
  gl.entry @kernel(%in: memref<4xf32> read, %out: memref<4xf32> write) tile [1, 1, 1] workgroup [1, 1, 1] {}
}
func.func @main(%a: memref<4xf32>, %b: memref<4xf32>, %n: i32) {
  seq.dynamic_dispatch @library::@kernel[%n, %n, %n](%a, %b) // error: three values of type index
  return
}

// -----

gl.executable @library {
  gl.entry @kernel(%in: memref<4xf32> read, %out: memref<4xf32> write) tile [1, 1, 1] workgroup [1, 1, 1] {}
}
func.func @main(%a: memref<4xf32>, %b: memref<4xi32>) {
  seq.static_dispatch @library::@kernel[1, 1, 1](%a, %b) // error: takes [memref<4xf32>, memref<4xf32>]
  return
}

// -----

gl.executable @library {
  gl.entry @kernel(%in: memref<4xf32> read, %out: memref<4xf32> write) tile [1, 1, 1] workgroup [1, 1, 1] {}
}
func.func @main(%a: memref<4xf32>, %b: memref<4xf32>) {
  seq.static_dispatch @library::@kernel[1, 1, 1](%a, %a) // error: cannot also be bound for reading
  return
}

// -----

func.func @main(%a: memref<4xf32>, %b: memref<4xf32>) {
  seq.static_copy<from = 1, to = 0, length = 16>(%a, %b) // error: 16 bytes at offset 1 are outside
  return
}

// -----

func.func @main(%a: memref<4xf32>, %b: memref<4xf32>) {
  seq.static_fill<i4 1, offset = 0, length = 1>(%a) // error: a scalar of 1, 2, 4 or 8 bytes
  return
}

// -----

func.func @main() {
  %0 = arith.constant dense<1> : tensor<4xi8>
  %1 = seq.constant(%0) : memref<4xi8>
  seq.static_fill<i8 0, offset = 0, length = 1>(%1) // error: it writes to a constant buffer
  return
}

// -----

func.func @main() {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %0:2 = seq.compute_range<element_bytes = 4>(%c4, %c4, %c0, %c0, %c2, %c2) : index, index // error: is not contiguous
  return
}

// -----

gl.executable @library {
  gl.entry @kernel(%at: index) tile [1, 1, 1] workgroup [32, 1, 1] {
    %tile = memref.alloca() : memref<256xf16, 3>
    %0 = gl.matrix_load<row_stride = 12>(%tile, %at) : !gl.lhs_matrix<8x8xf16> // error: a multiple of 8
  }
}

// -----

gl.executable @library {
  gl.entry @kernel(%at: index) tile [1, 1, 1] workgroup [32, 1, 1] {
    %tile = memref.alloca() : memref<256xf32, 3>
    %0 = gl.matrix_load<row_stride = 8>(%tile, %at) : !gl.sum_matrix<8x8xf32>
    %1 = arith.addf %0, %0 : !gl.sum_matrix<8x8xf32> // error: only the matrix ops
  }
}

// -----

gl.executable @library {
  gl.entry @kernel(%at: index) tile [1, 1, 1] workgroup [32, 1, 1] {
    %tile = memref.alloca() : memref<256xf32, 3>
    %0 = gl.matrix_load<row_stride = 8>(%tile, %at) : !gl.sum_matrix<8x8xf32>
    %1 = gl.matrix_multiply_add(%0, %0, %0) : !gl.sum_matrix<8x8xf32> // error: its operands must be
  }
}

// -----

func.func private @f(!gl.sum_matrix<8x8xf16>) // error: of f16 if it is a factor
