// passes: canonicalize

// A constant condition becomes a jump, the other block goes, and what is left is joined.
// folds
// check: return %arg0
func.func @main(%x: i32, %y: i32) -> i32 {
  %true = arith.constant true
  cf.cond_br %true, ^join(%x : i32), ^other
^other:
  %0 = arith.muli %y, %y : i32
  cf.br ^join(%0 : i32)
^join(%result: i32):
  return %result : i32
}

// -----

// Unreachable blocks go, even if they reach each other.
// absent: ^bb
func.func @main() {
  return
^a:
  cf.br ^b
^b:
  cf.br ^a
}

// -----

// A loop of branches: the greatest common divisor.
// run: 84 : i64; 36 : i64 => 12 : i64
func.func @main(%x: i64, %y: i64) -> i64 {
  %zero = arith.constant 0 : i64
  cf.br ^test(%x, %y : i64, i64)
^test(%a: i64, %b: i64):
  %done = arith.cmpi eq, %b, %zero : i64
  cf.cond_br %done, ^end, ^step
^step:
  %rest = arith.remui %a, %b : i64
  cf.br ^test(%b, %rest : i64, i64)
^end:
  return %a : i64
}

// -----

// A known callee becomes a direct call, and another stays indirect.
// check: func.call @square(%arg0)
// check: func.call_indirect
// run: 3 : i32; true => 81 : i32
// run: 3 : i32; false => 18 : i32
func.func @main(%x: i32, %flag: i1) -> i32 {
  %square = func.constant @square : (i32) -> i32
  %twice = func.constant @twice : (i32) -> i32
  %0 = call_indirect %square(%x) : (i32) -> i32
  %either = arith.select %flag, %square, %twice : (i32) -> i32
  %1 = call_indirect %either(%0) : (i32) -> i32
  return %1 : i32
}
func.func @square(%x: i32) -> i32 {
  %0 = arith.muli %x, %x : i32
  return %0 : i32
}
func.func @twice(%x: i32) -> i32 {
  %0 = arith.addi %x, %x : i32
  return %0 : i32
}

// -----

// Recursion.
// run: 10 : i32 => 3628800 : i32
func.func @main(%n: i32) -> i32 {
  %one = arith.constant 1 : i32
  %small = arith.cmpi sle, %n, %one : i32
  %result = scf.if %small -> i32 {
    scf.yield %one : i32
  } else {
    %less = arith.subi %n, %one : i32
    %rest = func.call @main(%less) : (i32) -> i32
    %product = arith.muli %n, %rest : i32
    scf.yield %product : i32
  }
  return %result : i32
}

// -----

// Loops that run once or never, a decided `if` and a true assertion all go.
// folds
// run: => 12 : index
func.func @main() -> index {
  %c5 = arith.constant 5 : index
  %c7 = arith.constant 7 : index
  %never = scf.for %i = %c7 to %c5 step %c5 iter_args(%x = %c7) -> index {
    scf.yield %i : index
  }
  %once = scf.for %i = %c5 to %c7 step %c5 iter_args(%x = %never) -> index {
    %sum = arith.addi %x, %i : index
    scf.yield %sum : index
  }
  %more = arith.cmpi ugt, %once, %c7 : index
  cf.assert %more, "never"
  %result = scf.if %more -> index {
    scf.yield %once : index
  } else {
    scf.yield %c5 : index
  }
  return %result : index
}

// -----

// An unused loop goes only if it has no effect.
// absent: arith.muli
// check: cf.assert
// run: 3 : index; true => 3 : index
// run: 3 : index; false => fails: the flag is not set
func.func @main(%n: index, %flag: i1) -> index {
  %c1 = arith.constant 1 : index
  %unused = scf.for %i = %c1 to %n step %c1 iter_args(%x = %n) -> index {
    %0 = arith.muli %x, %i : index
    scf.yield %0 : index
  }
  scf.for %i = %c1 to %n step %c1 {
    cf.assert %flag, "the flag is not set"
  }
  return %n : index
}

// -----

// run: 100 : i32 => 128 : i32
func.func @main(%limit: i32) -> i32 {
  %one = arith.constant 1 : i32
  %power = scf.while (%x = %one) : (i32) -> i32 {
    %below = arith.cmpi slt, %x, %limit : i32
    scf.condition(%below) %x : i32
  } do {
  ^bb0(%x: i32):
    %twice = arith.addi %x, %x : i32
    scf.yield %twice : i32
  }
  return %power : i32
}
