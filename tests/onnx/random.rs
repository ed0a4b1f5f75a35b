//! The random operators. Their seeds are fixed, and a bound is at least four standard errors wide.

use gridloom::{Options, Tensor};

use crate::models::*;

const COUNT: usize = 40_000;

/// The output of two runs in a row.
fn draw(nodes: &str, input: Tensor, options: &Options) -> [Vec<f32>; 2] {
    let model = load(&model("x: f32 -> y: f32", nodes)).unwrap();
    let mut session = model.session_with(&GPU, options).unwrap();
    [(); 2].map(|()| session.run([("x", &input)]).unwrap()[0].as_slice().unwrap().to_vec())
}

fn seeded(nodes: &str, input: Tensor) -> Vec<f32> {
    let [first, _] = draw(nodes, input, &Options::default().seed(1));
    first
}

#[track_caller]
fn assert_mean(values: &[f32], of: impl Fn(f32) -> f32, expected: f64, bound: f64) {
    let mean = values.iter().map(|&value| f64::from(of(value))).sum::<f64>() / values.len() as f64;
    assert!((mean - expected).abs() < bound, "the mean is {mean}, not {expected}");
}

#[test]
fn the_generator_is_threefry() {
    // Its authors give 0x6b200159 as the first word for a key and a counter of zero.
    let [first, _] = draw("y = RandomUniformLike(x)", counting(&[1]), &Options::default().seed(0));
    assert_eq!(first, [0x6b_2001 as f32 / (1 << 24) as f32]);
}

#[test]
fn each_run_draws_anew_and_only_a_seed_repeats_a_session() {
    let runs = |nodes, options: &Options| draw(nodes, counting(&[2, 4]), options);
    let (plain, own) = ("y = RandomUniformLike(x)", "y = RandomUniformLike(x, seed=0.0)");
    let (none, [one, two]) = (Options::default(), [1, 2].map(|seed| Options::default().seed(seed)));
    let first = runs(plain, &one);
    assert_ne!(first[0], first[1]);
    assert_eq!(first, runs(plain, &one));
    assert!(runs(plain, &two).iter().all(|run| !first.contains(run)));
    assert_ne!(runs(plain, &none), runs(plain, &none));
    assert_eq!(runs(own, &none), runs(own, &none));
}

#[test]
fn two_equal_nodes_draw_apart() {
    let nodes = "p = RandomNormalLike(x)\nq = RandomNormalLike(x)\ny = Mul(p, q)";
    assert_mean(&seeded(nodes, counting(&[COUNT])), |product| product, 0.0, 0.02);
}

#[test]
fn values_follow_their_distributions() {
    let normal = seeded("y = RandomNormal(shape=[200 200], mean=3.0, scale=2.0)", counting(&[1]));
    assert_mean(&normal, |x| x, 3.0, 0.04);
    assert_mean(&normal, |x| ((x - 3.0).abs() < 2.0).into(), 0.6827, 0.01);

    let uniform = seeded("y = RandomUniform(shape=[200 200], low=-1.0, high=3.0)", counting(&[1]));
    assert!(uniform.iter().all(|x| (-1.0..3.0).contains(x)));
    assert_mean(&uniform, |x| (x < 0.0).into(), 0.25, 0.01);

    assert_mean(&seeded("y = Bernoulli(x)", floats(&[COUNT], vec![0.3; COUNT])), |x| x, 0.3, 0.01);

    let logits = floats(&[1, 3], [1f32, 0.0, 3.0].map(f32::ln));
    let classes = seeded(&format!("k = Multinomial(x, sample_size={COUNT})\ny = Cast(k, to=1)"), logits);
    assert!(classes.iter().all(|class| [0.0, 2.0].contains(class)));
    assert_mean(&classes, |class| (class == 2.0).into(), 0.75, 0.01);
}

#[test]
fn dropout_in_training_scales_what_it_keeps() {
    let kept = seeded("on = Cast(1, to=9)\ny = Dropout(x, 0.75, on)", floats(&[COUNT], vec![1; COUNT]));
    assert!(kept.iter().all(|x| [0.0, 4.0].contains(x)));
    assert_mean(&kept, |x| x, 1.0, 0.04);
}
