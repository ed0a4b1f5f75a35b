// passes: canonicalize

// Integers wrap.
// folds
// run: => -128 : i8; 127 : i8; 44 : i8; false
func.func @main() -> (i8, i8, i8, i1) {
  %max = arith.constant 127 : i8
  %one = arith.constant 1 : i8
  %hundred = arith.constant 100 : i8
  %three = arith.constant 3 : i8
  %true = arith.constant true
  %0 = arith.addi %max, %one : i8
  %1 = arith.subi %0, %one : i8
  %2 = arith.muli %hundred, %three : i8
  %3 = arith.addi %true, %true : i1
  return %0, %1, %2, %3 : i8, i8, i8, i1
}

// -----

// folds
// run: => dense<[3.0, 4.0]> : tensor<2xf32>; dense<0.0> : tensor<2xf32>; dense<[2.0, 4.0]> : tensor<2xf32>; dense<0x7F800000> : tensor<2xf32>
func.func @main() -> (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) {
  %dense = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %splat = arith.constant dense<2.0> : tensor<2xf32>
  %0 = arith.addf %dense, %splat : tensor<2xf32>
  %1 = arith.subf %splat, %splat : tensor<2xf32>
  %2 = arith.mulf %splat, %dense : tensor<2xf32>
  %3 = arith.divf %dense, %1 : tensor<2xf32>
  return %0, %1, %2, %3 : tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>
}

// -----

// folds
// check: return %arg0, %c0_i32, %arg0, %c0_i32, %c0_i32, %c0_i32, %arg0, %arg0, %arg0, %arg0, %c0_i32, %c0_i32
func.func @main(%x: i32) -> (i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %0 = arith.addi %zero, %x : i32
  %1 = arith.muli %x, %zero : i32
  %2 = arith.muli %one, %x : i32
  %3 = arith.subi %x, %x : i32
  %4 = arith.remsi %x, %one : i32
  %5 = arith.andi %x, %zero : i32
  %6 = arith.andi %x, %x : i32
  %7 = arith.ori %x, %zero : i32
  %8 = arith.ori %x, %x : i32
  %9 = arith.xori %x, %zero : i32
  %10 = arith.xori %x, %x : i32
  %11 = arith.remui %x, %one : i32
  return %0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11 : i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32
}

// -----

// The identities hold on arrays, but a constant of unknown shape cannot be made.
// check: dense<0> : tensor<3xi8>
// check: %1 = arith.subi %arg1, %arg1 : tensor<?xi8>
// check: return %0, %arg0, %1
func.func @main(%x: tensor<3xi8>, %y: tensor<?xi8>) -> (tensor<3xi8>, tensor<3xi8>, tensor<?xi8>) {
  %0 = arith.subi %x, %x : tensor<3xi8>
  %1 = arith.addi %0, %x : tensor<3xi8>
  %2 = arith.subi %y, %y : tensor<?xi8>
  return %0, %1, %2 : tensor<3xi8>, tensor<3xi8>, tensor<?xi8>
}

// -----

// No identity changes a NaN or the sign of a zero.
// check: arith.addf
// check: arith.mulf
// check: arith.subf
// run: -0.0 : f32 => 0.0 : f32; -0.0 : f32; 0.0 : f32
// run: 0x7F800000 : f32 => 0x7F800000 : f32; 0x7FC00000 : f32; 0x7FC00000 : f32
func.func @main(%x: f32) -> (f32, f32, f32) {
  %zero = arith.constant 0.0 : f32
  %0 = arith.addf %x, %zero : f32
  %1 = arith.mulf %x, %zero : f32
  %2 = arith.subf %x, %x : f32
  return %0, %1, %2 : f32, f32, f32
}

// -----

// folds
// run: => -3 : i8; 124 : i8; -1 : i8; 1 : i8; -4 : i8; -3 : i8; 125 : i8
func.func @main() -> (i8, i8, i8, i8, i8, i8, i8) {
  %a = arith.constant -7 : i8
  %b = arith.constant 2 : i8
  %0 = arith.divsi %a, %b : i8
  %1 = arith.divui %a, %b : i8
  %2 = arith.remsi %a, %b : i8
  %3 = arith.remui %a, %b : i8
  %4 = arith.floordivsi %a, %b : i8
  %5 = arith.ceildivsi %a, %b : i8
  %6 = arith.ceildivui %a, %b : i8
  return %0, %1, %2, %3, %4, %5, %6 : i8, i8, i8, i8, i8, i8, i8
}

// -----

// A zero divisor and signed overflow are left alone, even in one element.
// check: arith.divsi %c-128_i8, %c-1_i8
// check: arith.remsi %c-128_i8, %c-1_i8
// check: arith.divui %c-1_i8, %c0_i8
// check: arith.remui %c-1_i8, %c0_i8
// check: arith.divsi
func.func @main() -> (i8, i8, i8, i8, tensor<2xi8>) {
  %min = arith.constant -128 : i8
  %minus = arith.constant -1 : i8
  %zero = arith.constant 0 : i8
  %some = arith.constant dense<[1, 0]> : tensor<2xi8>
  %0 = arith.divsi %min, %minus : i8
  %1 = arith.remsi %min, %minus : i8
  %2 = arith.divui %minus, %zero : i8
  %3 = arith.remui %minus, %zero : i8
  %4 = arith.divsi %some, %some : tensor<2xi8>
  return %0, %1, %2, %3, %4 : i8, i8, i8, i8, tensor<2xi8>
}

// -----

// folds
// run: => 8 : i32; 14 : i32; 6 : i32
func.func @main() -> (i32, i32, i32) {
  %a = arith.constant 12 : i32
  %b = arith.constant 10 : i32
  %0 = arith.andi %a, %b : i32
  %1 = arith.ori %a, %b : i32
  %2 = arith.xori %a, %b : i32
  return %0, %1, %2 : i32, i32, i32
}

// -----

// Each integer predicate.
// folds
// run: => dense<[1, 0, 0]> : tensor<3xi1>; dense<[0, 1, 1]> : tensor<3xi1>; dense<[0, 1, 1]> : tensor<3xi1>; dense<[1, 1, 1]> : tensor<3xi1>; dense<[0, 0, 0]> : tensor<3xi1>; dense<[1, 0, 0]> : tensor<3xi1>; dense<[0, 1, 0]> : tensor<3xi1>; dense<[1, 1, 0]> : tensor<3xi1>; dense<[0, 0, 1]> : tensor<3xi1>; dense<[1, 0, 1]> : tensor<3xi1>
!r = tensor<3xi1>
func.func @main() -> (!r, !r, !r, !r, !r, !r, !r, !r, !r, !r) {
  %a = arith.constant dense<[1, 1, -1]> : tensor<3xi8>
  %b = arith.constant dense<[1, 2, 2]> : tensor<3xi8>
  %0 = arith.cmpi eq, %a, %b : tensor<3xi8>
  %1 = arith.cmpi ne, %a, %b : tensor<3xi8>
  %2 = arith.cmpi slt, %a, %b : tensor<3xi8>
  %3 = arith.cmpi sle, %a, %b : tensor<3xi8>
  %4 = arith.cmpi sgt, %a, %b : tensor<3xi8>
  %5 = arith.cmpi sge, %a, %b : tensor<3xi8>
  %6 = arith.cmpi ult, %a, %b : tensor<3xi8>
  %7 = arith.cmpi ule, %a, %b : tensor<3xi8>
  %8 = arith.cmpi ugt, %a, %b : tensor<3xi8>
  %9 = arith.cmpi uge, %a, %b : tensor<3xi8>
  return %0, %1, %2, %3, %4, %5, %6, %7, %8, %9 : !r, !r, !r, !r, !r, !r, !r, !r, !r, !r
}

// -----

// Each float predicate, on equal zeros, less, infinity and NaN.
// folds
// run: => dense<[0, 0, 0, 0]> : tensor<4xi1>; dense<[1, 0, 0, 0]> : tensor<4xi1>; dense<[0, 0, 1, 0]> : tensor<4xi1>; dense<[1, 0, 1, 0]> : tensor<4xi1>; dense<[0, 1, 0, 0]> : tensor<4xi1>; dense<[1, 1, 0, 0]> : tensor<4xi1>; dense<[0, 1, 1, 0]> : tensor<4xi1>; dense<[1, 1, 1, 0]> : tensor<4xi1>; dense<[1, 0, 0, 1]> : tensor<4xi1>; dense<[0, 0, 1, 1]> : tensor<4xi1>; dense<[1, 0, 1, 1]> : tensor<4xi1>; dense<[0, 1, 0, 1]> : tensor<4xi1>; dense<[1, 1, 0, 1]> : tensor<4xi1>; dense<[0, 1, 1, 1]> : tensor<4xi1>; dense<[0, 0, 0, 1]> : tensor<4xi1>; dense<[1, 1, 1, 1]> : tensor<4xi1>
!r = tensor<4xi1>
func.func @main() -> (!r, !r, !r, !r, !r, !r, !r, !r, !r, !r, !r, !r, !r, !r, !r, !r) {
  %a = arith.constant dense<[0.0, 1.0, 0x7F800000, 0x7FC00000]> : tensor<4xf32>
  %b = arith.constant dense<[-0.0, 2.0, 2.0, 2.0]> : tensor<4xf32>
  %0 = arith.cmpf false, %a, %b : tensor<4xf32>
  %1 = arith.cmpf oeq, %a, %b : tensor<4xf32>
  %2 = arith.cmpf ogt, %a, %b : tensor<4xf32>
  %3 = arith.cmpf oge, %a, %b : tensor<4xf32>
  %4 = arith.cmpf olt, %a, %b : tensor<4xf32>
  %5 = arith.cmpf ole, %a, %b : tensor<4xf32>
  %6 = arith.cmpf one, %a, %b : tensor<4xf32>
  %7 = arith.cmpf ord, %a, %b : tensor<4xf32>
  %8 = arith.cmpf ueq, %a, %b : tensor<4xf32>
  %9 = arith.cmpf ugt, %a, %b : tensor<4xf32>
  %10 = arith.cmpf uge, %a, %b : tensor<4xf32>
  %11 = arith.cmpf ult, %a, %b : tensor<4xf32>
  %12 = arith.cmpf ule, %a, %b : tensor<4xf32>
  %13 = arith.cmpf une, %a, %b : tensor<4xf32>
  %14 = arith.cmpf uno, %a, %b : tensor<4xf32>
  %15 = arith.cmpf true, %a, %b : tensor<4xf32>
  return %0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15 : !r, !r, !r, !r, !r, !r, !r, !r, !r, !r, !r, !r, !r, !r, !r, !r
}

// -----

// folds
// check: return %arg0, %arg1
func.func @main(%x: tensor<2xf32>, %y: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
  %true = arith.constant true
  %none = arith.constant dense<false> : tensor<2xi1>
  %0 = arith.select %true, %x, %y : tensor<2xf32>
  %1 = arith.select %none, %x, %y : tensor<2xi1>, tensor<2xf32>
  return %0, %1 : tensor<2xf32>, tensor<2xf32>
}

// -----

// A commutative op gets its constant on the right, where it joins another.
// check: arith.addi %arg0, %c7_i32
// check: arith.subi %c3_i32, %arg0
func.func @main(%x: i32) -> (i32, i32) {
  %three = arith.constant 3 : i32
  %four = arith.constant 4 : i32
  %0 = arith.addi %three, %x : i32
  %1 = arith.addi %four, %0 : i32
  %2 = arith.subi %three, %x : i32
  return %1, %2 : i32, i32
}

// -----

// Conversions round once.
// folds
// evaluate: => 0x3C01 : f16; 0x5E81 : bf16; 448.0 : f8E4M3FN; -1 : i4
func.func @main() -> (f16, bf16, f8E4M3FN, i4) {
  %above_tie = arith.constant 0x3FF0020000000001 : f64
  %large = arith.constant 0x4040000000000001 : i64
  %near = arith.constant 463.0 : f32
  %byte = arith.constant 31 : i8
  %0 = arith.truncf %above_tie : f64 to f16
  %1 = arith.sitofp %large : i64 to bf16
  %2 = arith.truncf %near : f32 to f8E4M3FN
  %3 = arith.trunci %byte : i8 to i4
  return %0, %1, %2, %3 : f16, bf16, f8E4M3FN, i4
}

// -----

// A fold that would make a huge constant is declined, though a splat of any size is small.
// check: dense<4.0> : tensor<100x100xf32>
// check: arith.addf
func.func @main() -> tensor<100x100xf32> {
  %two = arith.constant dense<2.0> : tensor<100x100xf32>
  %few = arith.constant sparse<[[1, 2]], [1.0]> : tensor<100x100xf32>
  %0 = arith.mulf %two, %two : tensor<100x100xf32>
  %1 = arith.addf %0, %few : tensor<100x100xf32>
  return %1 : tensor<100x100xf32>
}
