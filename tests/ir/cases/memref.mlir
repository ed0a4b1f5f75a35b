// passes: canonicalize

// A constant size moves into the type, behind a cast that loads and stores see through.
// check: %0 = memref.alloc(%arg0) : memref<4x?xf32>
// check: %1 = memref.cast %0 : memref<4x?xf32> to memref<?x?xf32>
// check: memref.store %arg1, %0[%c0, %c0] : memref<4x?xf32>
// check: memref.load %0[%c0, %c0] : memref<4x?xf32>
// check: return %1, %2, %c4, %arg0
func.func @main(%n: index, %x: f32) -> (memref<?x?xf32>, f32, index, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %buffer = memref.alloc(%c4, %n) : memref<?x?xf32>
  memref.store %x, %buffer[%c0, %c0] : memref<?x?xf32>
  %loaded = memref.load %buffer[%c0, %c0] : memref<?x?xf32>
  %rows = memref.dim %buffer, %c0 : memref<?x?xf32>
  %columns = memref.dim %buffer, %c1 : memref<?x?xf32>
  return %buffer, %loaded, %rows, %columns : memref<?x?xf32>, f32, index, index
}

// -----

// An allocation that is unused, or only released, goes. A layout's symbol stays an operand.
// absent: i8
// check: memref.alloc()[%arg0] : memref<4xf32, affine_map<(d0)[s0] -> (d0 + s0)>>
#shifted = affine_map<(i)[offset] -> (i + offset)>
func.func @main(%n: index) -> memref<?xf32, #shifted> {
  %c4 = arith.constant 4 : index
  %unused = memref.alloc(%n) : memref<?xi8>
  %released = memref.alloc(%c4) : memref<?xi8>
  memref.dealloc %released : memref<?xi8>
  %kept = memref.alloc(%c4)[%n] : memref<?xf32, #shifted>
  return %kept : memref<?xf32, #shifted>
}

// -----

// A negative size stays out of the type, and fails the run.
// check: memref.alloc(%c-1) : memref<?xf32>
// evaluate: => fails: cannot be allocated
func.func @main() -> memref<?xf32> {
  %size = arith.constant -1 : index
  %buffer = memref.alloc(%size) : memref<?xf32>
  return %buffer : memref<?xf32>
}

// -----

// A cast to the same type and a chain of casts fold, and so do the DMA ops and dealloc through one.
// absent: memref.cast
// check: memref.dma_start %arg0[%c0], %arg1[%c0], %c4, %arg2[%c0] : memref<4xf32, 1>, memref<4xf32>, memref<1xi32>
// check: memref.dma_wait %arg2[%c0], %c4 : memref<1xi32>
// check: memref.dealloc %arg0 : memref<4xf32, 1>
// check: return %arg1
func.func @main(%host: memref<4xf32, 1>, %device: memref<4xf32>, %tag: memref<1xi32>) -> memref<4xf32> {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %source = memref.cast %host : memref<4xf32, 1> to memref<?xf32, 1>
  %target = memref.cast %device : memref<4xf32> to memref<?xf32, strided<[?], offset: ?>>
  %any_tag = memref.cast %tag : memref<1xi32> to memref<?xi32>
  memref.dma_start %source[%c0], %target[%c0], %c4, %any_tag[%c0] : memref<?xf32, 1>, memref<?xf32, strided<[?], offset: ?>>, memref<?xi32>
  memref.dma_wait %any_tag[%c0], %c4 : memref<?xi32>
  memref.dealloc %source : memref<?xf32, 1>
  %unranked = memref.cast %device : memref<4xf32> to memref<*xf32>
  %back = memref.cast %unranked : memref<*xf32> to memref<4xf32>
  %same = memref.cast %back : memref<4xf32> to memref<4xf32>
  return %same : memref<4xf32>
}

// -----

// Host loads and stores, on the host's memory and on the device's, through a layout.
// run: dense<[1, 2, 3]> : tensor<3xi16>; 2 : index => 3 : i16; dense<[1, 2, 6]> : tensor<3xi16>
// evaluate: dense<[1, 2, 3]> : tensor<3xi16>; 3 : index => fails: the index [3] is outside the shape [3]
#transposed = affine_map<(i, j) -> (j, i)>
func.func @main(%device: memref<?xi16>, %i: index) -> (i16, memref<?xi16>) {
  %c0 = arith.constant 0 : index
  %x = memref.load %device[%i] : memref<?xi16>
  %host = memref.alloc() : memref<2x3xi16, #transposed, 1>
  memref.store %x, %host[%c0, %i] : memref<2x3xi16, #transposed, 1>
  %y = memref.load %host[%c0, %i] : memref<2x3xi16, #transposed, 1>
  memref.dealloc %host : memref<2x3xi16, #transposed, 1>
  %sum = arith.addi %x, %y : i16
  memref.store %sum, %device[%i] : memref<?xi16>
  return %y, %device : i16, memref<?xi16>
}

// -----

// A strided download gathers a column, and a plain upload writes it over the first row.
// run: dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32> => dense<[2, 5]> : tensor<2xi32>; dense<[[2, 5, 3], [4, 5, 6]]> : tensor<2x3xi32>
func.func @main(%device: memref<2x3xi32>) -> (memref<2xi32, 1>, memref<2x3xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %host = memref.alloc() : memref<2xi32, 1>
  %tag = memref.alloc() : memref<i32, 1>
  memref.dma_start %device[%c0, %c1], %host[%c0], %c2, %tag[], %c3, %c1 : memref<2x3xi32>, memref<2xi32, 1>, memref<i32, 1>
  memref.dma_wait %tag[], %c2 : memref<i32, 1>
  memref.dma_start %host[%c0], %device[%c0, %c0], %c2, %tag[] : memref<2xi32, 1>, memref<2x3xi32>, memref<i32, 1>
  memref.dma_wait %tag[], %c2 : memref<i32, 1>
  return %host, %device : memref<2xi32, 1>, memref<2x3xi32>
}

// -----

// evaluate: => fails: the buffer has been released
func.func @main() -> f32 {
  %buffer = memref.alloc() : memref<f32>
  memref.dealloc %buffer : memref<f32>
  %0 = memref.load %buffer[] : memref<f32>
  return %0 : f32
}
