//! Copies and fills, at every alignment and overlap, against arrays of bytes.

use gridloom::{Gpu, Tensor};

use crate::support::{GPU, cramped, model, run, scalar, vector};

const LENGTH: usize = 150;
const STEPS: usize = 60;

/// A program that follows a script on the host. Each row copies between two of four buffers, of which two are on the
/// device, or fills one. A row is: the action's number, the source offset, the target offset, the length, the pattern.
fn script_runner() -> (String, Vec<Action>) {
    let ty = |buffer: usize| if buffer < 2 { "memref<?xi8>" } else { "memref<?xi8, 1>" };
    let copies = (0..16).map(|pair| Action::Copy { source: pair / 4, target: pair % 4 });
    let actions: Vec<_> =
        copies.chain((0..16).map(|pair| Action::Fill { target: pair / 4, width: 1 << (pair % 4) })).collect();
    let case = |(number, action): (usize, &Action)| {
        let op = match action {
            Action::Copy { source, target } => {
                format!("seq.dynamic_copy(%b{source}, %field1, %b{target}, %field2, %field3)")
            }
            Action::Fill { target, width } => format!(
                "%pattern = arith.index_cast %field4 : index to i{}
                 seq.dynamic_fill(%b{target}, %pattern, %field2, %field3)",
                8 * width
            ),
        };
        format!(
            "%number{number} = arith.constant {number} : index
             %is{number} = arith.cmpi eq, %field0, %number{number} : index
             scf.if %is{number} {{ {op} }}\n"
        )
    };
    let field = |at| {
        format!(
            "%at{at} = arith.constant {at} : index\n%field{at} = memref.load %script[%row, %at{at}] : memref<?x5xindex, 1>\n"
        )
    };
    let types = (0..4).map(ty).collect::<Vec<_>>().join(", ");
    let text = format!(
        "func.func @main({} %script: memref<?x5xindex, 1>) -> ({types}) {{
           %c0 = arith.constant 0 : index
           %c1 = arith.constant 1 : index
           %rows = memref.dim %script, %c0 : memref<?x5xindex, 1>
           scf.for %row = %c0 to %rows step %c1 {{ {} {} }}
           return %b0, %b1, %b2, %b3 : {types}
         }}",
        (0..4).map(|buffer| format!("%b{buffer}: {},", ty(buffer))).collect::<String>(),
        (0..5).map(field).collect::<String>(),
        actions.iter().enumerate().map(case).collect::<String>(),
    );
    (text, actions)
}

enum Action {
    Copy { source: usize, target: usize },
    Fill { target: usize, width: usize },
}

fn check(gpu: &Gpu, seed: u64, rounds: usize, scale: usize) {
    let (text, actions) = script_runner();
    let mut session = model(&text).session(gpu).unwrap();
    let (mut random, size) = (fastrand::Rng::with_seed(seed), LENGTH * scale);
    for round in 0..rounds {
        let mut buffers: Vec<Vec<u8>> = (0..4).map(|_| (0..size).map(|_| random.u8(..)).collect()).collect();
        let signed = |bytes: &Vec<u8>| vector::<i8>(bytemuck::cast_slice(bytes));
        let mut inputs: Vec<_> = buffers.iter().map(signed).collect();
        let mut script = Vec::new();
        // Short scripts hide no fault under later writes, and long ones test the order of commands.
        for _ in 0..if round % 10 == 0 { STEPS } else { 3 } {
            // Aligned ranges take wgpu's own commands, so they must be as common as the others.
            let mask = if random.bool() { !3 } else { !0 };
            let longest = if random.bool() { 9 } else { size };
            let (number, length) = (random.usize(..actions.len()), random.usize(..=longest) & mask);
            let [from, to] = [(); 2].map(|()| random.usize(..=size - length) & mask);
            let pattern = if random.u8(..4) == 0 { 0 } else { random.i64(..) };
            script.extend([number as i64, from as i64, to as i64, length as i64, pattern]);
            let (target, bytes) = match actions[number] {
                Action::Copy { source, target } => (target, buffers[source][from..][..length].to_vec()),
                Action::Fill { target, width } => {
                    (target, (0..length).map(|at| pattern.to_le_bytes()[at % width]).collect())
                }
            };
            buffers[target][to..][..length].copy_from_slice(&bytes);
        }
        inputs.push(Tensor::new([script.len() / 5, 5], script.clone()).unwrap());
        let outputs = run(&mut session, &inputs).unwrap();
        for (buffer, expected) in buffers.iter().enumerate() {
            assert_eq!(outputs[buffer].bytes(), expected, "buffer {buffer} after {script:?}");
        }
    }
}

#[test]
fn copies_and_fills_match_arrays_of_bytes() {
    check(&GPU, 1, 400, 1);
}

#[test]
fn they_match_across_the_pieces_of_a_buffer() {
    check(&cramped(32), 2, 200, 1);
}

#[test]
fn they_match_when_the_grid_is_cut() {
    check(&cramped(2048), 3, 50, 21);
}

#[test]
fn a_range_outside_its_buffer_is_an_error() {
    let text = "func.func @main(%buffer: memref<?xi8>, %offset: index, %length: index) {
      %byte = arith.constant 7 : i8
      seq.dynamic_fill(%buffer, %byte, %offset, %length)
      return
    }";
    let mut session = crate::support::session(text);
    let mut fill = |offset: i64, length: i64| run(&mut session, &[vector(&[0i8; 5]), scalar(offset), scalar(length)]);
    assert!(fill(5, 0).is_ok() && fill(0, 5).is_ok());
    for (offset, length) in [(1, 5), (6, 0), (-1, 2), (2, -1)] {
        crate::support::assert_fails(fill(offset, length), &[":3:", "outside a buffer of 5 bytes"]);
    }
}
