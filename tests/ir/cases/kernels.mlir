// Each workgroup reverses its four elements through workgroup memory. The tile turns the workload into a grid.
// run: dense<[1, 2, 3, 4, 5, 6, 7, 8]> : tensor<8xi32>; 8 : index => dense<[4, 3, 2, 1, 8, 7, 6, 5]> : tensor<8xi32>
// run: dense<[1, 2, 3, 4, 5, 6, 7, 8]> : tensor<8xi32>; 1 : index => dense<[4, 3, 2, 1, 0, 0, 0, 0]> : tensor<8xi32>
// run: dense<[1, 2, 3, 4, 5, 6, 7, 8]> : tensor<8xi32>; 0 : index => dense<0> : tensor<8xi32>
// evaluate: dense<[1, 2, 3, 4, 5, 6, 7, 8]> : tensor<8xi32>; 9 : index => fails: workgroup [2, 0, 0]: the index [8] is outside the shape [8]
gl.executable @library {
  gl.entry @reverse(%in: memref<?xi32> read, %out: memref<?xi32> write) tile [4, 1, 1] workgroup [4, 1, 1] {
    %c3 = arith.constant 3 : index
    %c4 = arith.constant 4 : index
    %shared = memref.alloca() : memref<4xi32, 3>
    %group = gl.workgroup_id<x> : index
    %local = gl.local_id<x> : index
    %start = arith.muli %group, %c4 : index
    %i = arith.addi %start, %local : index
    %x = memref.load %in[%i] : memref<?xi32>
    memref.store %x, %shared[%local] : memref<4xi32, 3>
    gl.barrier
    %mirror = arith.subi %c3, %local : index
    %y = memref.load %shared[%mirror] : memref<4xi32, 3>
    memref.store %y, %out[%i] : memref<?xi32>
  }
}
func.func @main(%in: memref<8xi32>, %n: index) -> memref<8xi32> {
  %c1 = arith.constant 1 : index
  %out = memref.alloc() : memref<8xi32>
  seq.static_fill<i32 0, offset = 0, length = 32>(%out)
  seq.dynamic_dispatch @library::@reverse[%n, %c1, %c1](%in, %out)
  return %out : memref<8xi32>
}

// -----

// Invocations take their own paths through loops and branches, and an `index` wraps at 32 bits.
// run: 10 : i32 => dense<[[-1, 10], [21, 33]]> : tensor<2x2xi32>
gl.executable @library {
  gl.entry @sums(%out: memref<2x2xi32> write, %step: i32) tile [2, 2, 1] workgroup [2, 2, 1] {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %largest = arith.constant 4294967295 : index
    %zero = arith.constant 0 : i32
    %x = gl.local_id<x> : index
    %y = gl.local_id<y> : index
    %row = arith.muli %y, %c2 : index
    %n = arith.addi %row, %x : index
    %before = arith.subi %n, %c1 : index
    %is_first = arith.cmpi eq, %before, %largest : index
    %result = scf.if %is_first -> i32 {
      %minus = arith.constant -1 : i32
      scf.yield %minus : i32
    } else {
      %sum = scf.for %i = %c0 to %n step %c1 iter_args(%total = %zero) -> i32 {
        %count = arith.index_cast %i : index to i32
        %term = arith.addi %count, %step : i32
        %next = arith.addi %total, %term : i32
        scf.yield %next : i32
      }
      scf.yield %sum : i32
    }
    memref.store %result, %out[%y, %x] : memref<2x2xi32>
  }
}
func.func @main(%step: i32) -> tensor<2x2xi32> {
  %c1 = arith.constant 1 : index
  %0 = gl.dispatch @library::@sums[%c1, %c1, %c1](%step) : tensor<2x2xi32>
  return %0 : tensor<2x2xi32>
}

// -----

// Vectors, a loop whose end each invocation finds, and an assertion.
// run: dense<[1.0, 2.0, 5.0, 6.0]> : tensor<4xf32> => dense<[16.0, 8.0, 12.0, 10.0]> : tensor<4xf32>
// run: dense<[1.0, 2.0, 9.0, -6.0]> : tensor<4xf32> => fails: it must be positive
gl.executable @library {
  gl.entry @double(%in: memref<4xf32> read, %out: memref<4xf32> write) tile [2, 1, 1] workgroup [2, 1, 1] {
    %zero = arith.constant 0.0 : f32
    %limit = arith.constant 8.0 : f32
    %local = gl.local_id<x> : index
    %i = arith.addi %local, %local : index
    %pair = vector.load %in[%i] {alignment = 8} : memref<4xf32>, vector<2xf32>
    %large = scf.while (%x = %pair) : (vector<2xf32>) -> vector<2xf32> {
      %first = vector.extract %x[0] : f32 from vector<2xf32>
      %is_small = arith.cmpf olt, %first, %limit : f32
      scf.condition(%is_small) %x : vector<2xf32>
    } do {
    ^bb0(%x: vector<2xf32>):
      %twice = arith.addf %x, %x : vector<2xf32>
      scf.yield %twice : vector<2xf32>
    }
    %a = vector.extract %large[0] : f32 from vector<2xf32>
    %b = vector.extract %large[1] : f32 from vector<2xf32>
    %is_positive = arith.cmpf ogt, %b, %zero : f32
    cf.assert %is_positive, "it must be positive"
    %swapped = vector.from_elements %b, %a : vector<2xf32>
    vector.store %swapped, %out[%i] : memref<4xf32>, vector<2xf32>
  }
}
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %c1 = arith.constant 1 : index
  %0 = gl.dispatch @library::@double[%c1, %c1, %c1](%x) : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

// The evaluator reports what a device would silently get wrong. The argument chooses the fault.
// evaluate: 0 : index => fails: race on workgroup memory
// evaluate: 1 : index => fails: race on workgroup memory
// evaluate: 2 : index => fails: only some of the workgroup's invocations reach a barrier
// evaluate: 3 : index => fails: position 1 is not aligned to the 8 bytes
// evaluate: 4 : index =>
gl.executable @library {
  gl.entry @faulty(%fault: index) tile [1, 1, 1] workgroup [2, 1, 1] {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c3 = arith.constant 3 : index
    %x = arith.constant 1.0 : f32
    %shared = memref.alloca() : memref<4xf32, 3>
    %local = gl.local_id<x> : index
    %other = arith.xori %local, %c1 : index
    memref.store %x, %shared[%local] : memref<4xf32, 3>
    %waits_to_read = arith.cmpi ne, %fault, %c0 : index
    scf.if %waits_to_read { gl.barrier }
    %y = memref.load %shared[%other] : memref<4xf32, 3>
    %waits_to_write = arith.cmpi ne, %fault, %c1 : index
    scf.if %waits_to_write { gl.barrier }
    memref.store %y, %shared[%local] : memref<4xf32, 3>
    %own = arith.muli %fault, %local : index
    %waits = arith.cmpi ne, %own, %c2 : index
    scf.if %waits { gl.barrier }
    %is_misaligned = arith.cmpi eq, %fault, %c3 : index
    scf.if %is_misaligned {
      %pair = vector.load %shared[%c1] {alignment = 8} : memref<4xf32, 3>, vector<2xf32>
    }
  }
}
func.func @main(%fault: index) {
  seq.static_dispatch @library::@faulty[1, 1, 1](%fault)
  return
}

// -----

// A scatter is a kernel of atomic maxima on a result that starts as zeros.
// run: dense<[2, 0, 2, 9]> : tensor<4xi32> => dense<[2, 0, 3]> : tensor<3xi32>
func.func @main(%targets: tensor<4xi32>) -> tensor<3xi32> {
  %0 = gl.scatter<3>(%targets) : tensor<3xi32>
  return %0 : tensor<3xi32>
}
