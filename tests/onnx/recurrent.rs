//! Recurrent layers of one unit, with activations that leave their arithmetic plain.

use crate::models::*;

#[test]
fn both_directions_stop_at_each_sequences_length() {
    // Forwards h = x + 2h, and backwards h = max(10x - h, 0).
    let [x, w, r] = [floats(&[3, 2, 1], [1, 4, 2, 5, 3, 6]), floats(&[2, 1, 1], [1, 10]), floats(&[2, 1, 1], [2, -1])];
    check(
        "y, z = RNN(a, b, c, _, d, direction=bidirectional, activations=[Affine Relu])",
        &[x, w, r, tensor(&[2], [3, 2])],
        &[floats(&[3, 2, 2, 1], [1, 4, 10, 0, 4, 13, 0, 50, 11, 0, 30, 0]), floats(&[2, 2, 1], [11, 13, 10, 0])],
    );
}

#[test]
fn a_gru_resets_before_or_after_its_product() {
    // With x = 1 and h = 2, the update gate is 1/4 and the reset gate 3. The candidate's recurrent bias is 10.
    let inputs = [
        floats(&[1, 1, 1], [1]),
        floats(&[1, 3, 1], [0.25, 1.0, 4.0]),
        floats(&[1, 3, 1], [0, 1, 1]),
        floats(&[1, 6], [0, 0, 0, 0, 0, 10]),
        floats(&[1, 1, 1], [2]),
    ];
    for (resets_last, candidate) in [(0, 4.0 + 3.0 * 2.0 + 10.0), (1, 4.0 + 3.0 * (2.0 + 10.0))] {
        let nodes = format!("y = GRU(a, b, c, d, _, e, activations=[Relu Relu], linear_before_reset={resets_last})");
        check(&nodes, &inputs, &[floats(&[1, 1, 1, 1], [0.75 * candidate + 0.25 * 2.0])]);
    }
}

#[test]
fn an_lstms_peepholes_see_the_old_cell_and_then_the_new() {
    // With x = 1, h = 0 and c = 2: the input gate is 1 + 2, the forget gate 3 + 2 and the candidate 4.
    let inputs = [
        floats(&[1, 1, 1], [1]),
        counting(&[1, 4, 1]),
        counting(&[1, 4, 1]),
        floats(&[1, 1, 1], [2]),
        floats(&[1, 3], [1, 1, 1]),
    ];
    for (attribute, cell, output_gate) in [("layout=1", 22, 24), ("clip=4.0", 20, 4), ("input_forget=1", 8, 10)] {
        let nodes = format!("all, y, z = LSTM(a, b, c, _, _, _, d, e, activations=[Relu Relu Relu], {attribute})");
        check(&nodes, &inputs, &[floats(&[1, 1, 1], [output_gate * cell]), floats(&[1, 1, 1], [cell])]);
    }
}

#[test]
fn a_step_takes_two_dispatches_and_a_length_no_pipeline() {
    for (layer, rows) in [("LSTM", 12), ("GRU", 9)] {
        let nodes = format!("y = {layer}(x, w, r, direction=bidirectional)");
        let ports = format!("x: f32[t 1 2], w: f32[2 {rows} 2], r: f32[2 {rows} 3] -> y: f32");
        let mut session = session(&load(&model(&ports, &nodes)).unwrap()).unwrap();
        let [short, long] = [20, 30].map(|length| {
            let inputs = [counting(&[length, 1, 2]), counting(&[2, rows, 2]), counting(&[2, rows, 3])];
            run_in(&mut session, &inputs).unwrap();
            session.statistics()
        });
        assert!(long.dispatches - short.dispatches <= 2 * 10, "{layer}: {short:?} and {long:?}");
        assert_eq!(long.pipelines, short.pipelines);
    }
}
