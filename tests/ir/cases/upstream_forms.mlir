// What upstream tools print around the ops: a module, aliases, flags and locations.
// check: arith.addi %arg0, %arg0 : i32 loc("first")
// check: arith.mulf %arg1, %arg1 : f32 loc("second")
// absent: fastmath
// absent: model.py
#loc1 = loc("model.py":3:4)
module @program attributes {test.origin = "elsewhere"} {
  func.func @main(%i: i32 loc(#loc1), %x: f32 loc(unknown)) -> (i32, f32) {
    %0 = arith.addi %i, %i overflow<nsw, nuw> : i32 loc("first"(#loc1))
    %1 = arith.mulf %x, %x fastmath<nnan,contract> : f32 loc(#loc2)
    %2:2 = call @main(%0, %1) : (i32, f32) -> (i32, f32) loc(fused["model.py":1:2, callsite(#loc1 at #loc2)])
    return %2#0, %2#1 : i32, f32 loc(#loc1)
  } loc(#loc1)
} loc(#loc1)
#loc2 = loc("second")

// -----

// The generic form.
// check: func.func @main(%arg0: i32 {gl.name = "x"}) -> i32
// check: arith.cmpi slt, %arg0, %c5_i32 : i32
// check: cf.cond_br %0, ^bb1(%arg0 : i32), ^bb2
// check: func.func private @twice
// run: 2 : i32 => 4 : i32
// run: 9 : i32 => 5 : i32
"builtin.module"() ({
  "func.func"() <{arg_attrs = [{gl.name = "x"}], function_type = (i32) -> i32, sym_name = "main"}> ({
  ^bb0(%x: i32):
    %0 = "arith.constant"() <{value = 5 : i32}> : () -> i32
    %1 = "arith.cmpi"(%x, %0) <{predicate = 2 : i64}> : (i32, i32) -> i1
    "cf.cond_br"(%1, %x)[^bb1, ^bb2] <{operandSegmentSizes = array<i32: 1, 1, 0>}> : (i1, i32) -> ()
  ^bb1(%2: i32):
    %3 = "func.call"(%2) {callee = @twice} : (i32) -> i32
    "func.return"(%3) : (i32) -> ()
  ^bb2:
    "func.return"(%0) : (i32) -> ()
  }) : () -> ()
  "func.func"() <{function_type = (i32) -> i32, sym_name = "twice", sym_visibility = "private"}> ({
  ^bb0(%x: i32):
    %0 = "arith.addi"(%x, %x) <{overflowFlags = #arith.overflow<none>}> : (i32, i32) -> i32
    "func.return"(%0) : (i32) -> ()
  }) : () -> ()
}) : () -> ()

// -----

// A value may be used on a line before its definition, if its block runs after.
// run: 3 : i32 => 9 : i32
func.func @main(%x: i32) -> i32 {
  cf.br ^first
^second:
  return %square : i32
^first:
  %square = arith.muli %x, %x : i32
  cf.br ^second
}

// -----

// Ops that stand for several simpler ones.
// run: -3 : i8; 100 : i8 => 97 : i8; true; -44 : i8; 98 : i8; -2 : i8
// run: -128 : i8; -1 : i8 => 127 : i8; true; -128 : i8; 127 : i8; 0 : i8
func.func @main(%x: i8, %y: i8) -> (i8, i1, i8, i8, i8) {
  %sum, %carry = arith.addui_extended %x, %y : i8, i1
  %low, %high = arith.mului_extended %x, %y : i8
  %signed:2 = arith.mulsi_extended %x, %y : i8
  return %sum, %carry, %low, %high, %signed#1 : i8, i1, i8, i8, i8
}

// -----

// run: -3.0 : f32; 0.0 : f32 => -2.0 : f32; -8.0 : f32; 0.0 : f32; 1.0 : f32
func.func @main(%x: f32, %zero: f32) -> (f32, f32, f32, f32) {
  %low = arith.constant -2.0 : f32
  %three = arith.constant 3 : i32
  %clamped = math.clampf %x to [%low, %zero] : f32
  %cubed = math.fpowi %clamped, %three : f32, i32
  %sin, %cos = math.sincos %zero : f32
  return %clamped, %cubed, %sin, %cos : f32, f32, f32, f32
}
