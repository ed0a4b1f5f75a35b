// passes: canonicalize

// Each isolated region has one constant of each value and type, at its start, and none leaves such a region.
// check: %c2 = arith.constant 2 : index
// check: scf.for %0 = %arg0 to %arg0 step %c2 {
// check: memref.store %c2, %arg1[%0]
// check: gl.generate
// check: %c2 = arith.constant 2 : index
// absent: = arith.constant 1
func.func @main(%n: index, %buffer: memref<?xindex>) -> tensor<?xindex, #gl.sizes<z0>> {
  gl.bind<z0>(%n)
  %two = arith.constant 2 : index
  scf.for %i = %n to %n step %two {
    %one = arith.constant 1 : index
    %again = arith.addi %one, %one : index
    memref.store %again, %buffer[%i] : memref<?xindex>
  }
  %evens = gl.generate : tensor<?xindex, #gl.sizes<z0>> {
  ^bb0(%i: index):
    %inner = arith.constant 2 : index
    %0 = arith.muli %i, %inner : index
    gl.yield(%0)
  }
  return %evens : tensor<?xindex, #gl.sizes<z0>>
}

// -----

// An op stays if its result gives a symbol its value, though nothing reads that result.
// check: tensor.cast
// evaluate: dense<1> : tensor<3xi8> => 6 : index
func.func @main(%x: tensor<?xi8>) -> index {
  %named = tensor.cast %x : tensor<?xi8> to tensor<?xi8, #gl.sizes<z0>>
  %size = gl.size<z0 * 2> : index
  return %size : index
}

// -----
// passes: cse

// An op is shared only with one that runs before it on every path. Loads are not shared.
// check: ^bb1:
// check: %1 = arith.addi %0, %0
// check: ^bb2:
// check: arith.addi %0, %0
// check: memref.load
// check: memref.load
func.func @main(%x: i32, %flag: i1, %buffer: memref<i32>) -> i32 {
  %square = arith.muli %x, %x : i32
  cf.cond_br %flag, ^side, ^join
^side:
  %again = arith.muli %x, %x : i32
  %sum = arith.addi %square, %again : i32
  cf.br ^join
^join:
  %other = arith.addi %square, %square : i32
  %before = memref.load %buffer[] : memref<i32>
  memref.store %other, %buffer[] : memref<i32>
  %after = memref.load %buffer[] : memref<i32>
  return %after : i32
}

// -----

// Ops with regions are equal if their regions are.
// check: return %0, %0, %4
!sum = tensor<1xi8>
func.func @main(%x: tensor<4xi8>) -> (!sum, !sum, !sum) {
  %first = gl.reduce<axes = [0], identities = [0]>(%x) : !sum {
  ^bb0(%a: i8, %b: i8):
    %0 = arith.ori %a, %b : i8
    gl.yield(%0)
  }
  %same = gl.reduce<axes = [0], identities = [0]>(%x) : !sum {
  ^bb0(%a: i8, %b: i8):
    %0 = arith.ori %a, %b : i8
    gl.yield(%0)
  }
  %different = gl.reduce<axes = [0], identities = [0]>(%x) : !sum {
  ^bb0(%a: i8, %b: i8):
    %0 = arith.ori %a, %a : i8
    gl.yield(%0)
  }
  return %first, %same, %different : !sum, !sum, !sum
}

// -----
// passes: inline, symbol-dce

// Calls of calls are inlined, and a recursion stays.
// check: arith.muli %arg0, %arg0
// check: arith.muli %0, %0
// check: func.call @forever
// absent: @square
// absent: @fourth
// run: 3 : i32; false => 81 : i32
func.func @main(%x: i32, %flag: i1) -> i32 {
  %0 = call @fourth(%x) : (i32) -> i32
  scf.if %flag {
    func.call @forever() : () -> ()
  }
  return %0 : i32
}
func.func private @fourth(%x: i32) -> i32 {
  %0 = call @square(%x) : (i32) -> i32
  %1 = call @square(%0) : (i32) -> i32
  return %1 : i32
}
func.func private @square(%x: i32) -> i32 {
  %0 = arith.muli %x, %x : i32
  return %0 : i32
}
func.func private @forever() {
  call @forever() : () -> ()
  return
}
