//! States and caches that stay on the device from run to run.

use gridloom::{Bindings, Model, Options, Session, Tensor};

use super::app::{APP, graph, read};
use super::calls::{COPY, Calls, TRANSFER};
use crate::onnx::{assert_close, assert_fails, counting, floats};

/// Attention of one query over the keys so far, in two heads.
fn attention() -> Model {
    graph(
        "key: f32[batch 2 new 4], past: f32[batch 2 old 4] -> y: f32, present: f32",
        "present = Concat(past, key, axis=2)
         keys = Transpose(present, perm=[0 1 3 2])
         scores = MatMul(key, keys)
         weights = Softmax(scores)
         y = MatMul(weights, present)",
    )
}

fn caching(model: &Model) -> Session {
    model.session_with(&APP.gpu, &Options::default().cache("past", "present", 2)).unwrap()
}

fn keys(seed: usize, count: usize) -> Tensor {
    let mut random = fastrand::Rng::with_seed(seed as u64);
    floats(&[1, 2, count, 4], (0..8 * count).map(|_| random.f32() - 0.5))
}

/// Checks a cache against the same model with its state carried by the host.
fn check_cache(model: &Model) {
    let (mut cached, mut plain) = (caching(model), model.session(&APP.gpu).unwrap());
    let mut past = keys(0, 0);
    for (step, count) in [3, 1, 1, 2, 1, 1, 9, 1].into_iter().enumerate() {
        let key = keys(step, count);
        let expected = plain.run([("key", &key), ("past", &past)]).unwrap();
        let outputs = cached.run([("key", &key)]).unwrap();
        assert_eq!(outputs.len(), 1);
        assert_close(&outputs["y"], &expected["y"], &format!("step {step}"));
        past = expected["present"].clone();
        assert_eq!(cached.state("past").unwrap(), past);
    }
    let (mut restored, key) = (caching(model), keys(99, 1));
    restored.set_state("past", &past).unwrap();
    assert_eq!(restored.run([("key", &key)]).unwrap(), cached.run([("key", &key)]).unwrap());
}

#[test]
fn a_cache_gives_what_feeding_back_through_the_host_does() {
    check_cache(&attention());
}

#[test]
fn so_does_a_cache_that_is_not_extended_at_its_end() {
    let signature = "key: f32[batch 2 new 4], past: f32[batch 2 old 4] -> y: f32, present: f32";
    check_cache(&graph(signature, "present = Concat(key, past, axis=2)\n y = Neg(present)"));
}

#[test]
fn a_cache_grows_in_place() {
    let (mut session, y) = (caching(&attention()), APP.zeros(&[1, 2, 1, 4]));
    let bindings = Bindings::new().input("key", &APP.gpu.upload(&keys(1, 1)).unwrap()).output("y", &y);
    session.run(&bindings).unwrap();
    let calls =
        Calls::during(|| (1..128).for_each(|_| APP.frame(|encoder| session.record(encoder, &bindings)).unwrap()));
    // One copy appends each key, and one more moves the cache each time that its memory doubles.
    assert_eq!(calls.of(COPY).len(), 127 + 7);
    calls.assert_none(&["Buffer::map_async"]);
    assert_eq!(session.state("past").unwrap().shape(), [1, 2, 128, 4]);
    assert_close(&y.read().unwrap(), &keys(1, 1), "the mean of equal keys");
}

#[test]
fn a_longer_cache_needs_new_bind_groups_only_where_it_is_read() {
    // Each product of the chain is a dispatch, and there are enough to be submitted in batches.
    let chain: String = (0..200).map(|step| format!("x{} = MatMul(x{step}, swap)\n", step + 1)).collect();
    let model = graph(
        "x0: f32[1 2], swap: f32[2 2], past: f32[old 2] -> y: f32, present: f32",
        &format!("{chain} present = Concat(past, x200, axis=0)\n y = ReduceSum(present)"),
    );
    let mut session = model.session_with(&APP.gpu, &Options::default().cache("past", "present", 0)).unwrap();
    let (x, swap) = (floats(&[1, 2], [1, 2]), floats(&[2, 2], [0, 1, 1, 0]));
    let groups_made = |length: i32| {
        let run =
            || assert_eq!(session.run([("x0", &x), ("swap", &swap)]).unwrap()["y"], floats(&[1, 1], [3 * length]));
        Calls::during(run).of(&["Device::create_bind_group "]).len()
    };
    let made: Vec<_> = (1..=32).map(groups_made).collect();
    // The cache moves for the last time at length 17.
    assert!(made[0] > 200 && made[18..].iter().all(|&count| count < 5), "{made:?}");
}

#[test]
fn the_next_token_is_planned_while_the_device_works() {
    let model = graph(
        "x: f32[1], mask: f32[all], past: f32[old] -> y: f32, present: f32",
        "present = Concat(past, x, axis=0)\n masked = Mul(present, mask)\n y = ReduceSum(masked)",
    );
    let mut session = model.session_with(&APP.gpu, &Options::default().cache("past", "present", 0)).unwrap();
    let mut length = 0;
    let planned_ahead = |_: &usize| {
        length += 1;
        let inputs = [("x", &floats(&[1], [2])), ("mask", &counting(&[length as usize]))];
        let calls =
            Calls::during(|| assert_eq!(session.run(inputs).unwrap()["y"], floats(&[1], [length * (length + 1)])));
        calls.of(&["Device::create_bind_group ", "Queue::submit"])[0].starts_with("Queue::submit")
    };
    // The others are the first few, and those around a move of the cache.
    let hits = (0..64).filter(planned_ahead).count();
    assert!(hits >= 50, "{hits}");
}

#[test]
fn two_caches_grow_in_place_although_their_equal_lengths_have_different_names() {
    let model = graph(
        "x: f32[1 2 1 4], k: f32[1 2 m 4], v: f32[1 2 n 4] -> y: f32, keys: f32, values: f32",
        "keys = Concat(k, x, axis=2)
         negative = Neg(x)
         values = Concat(v, negative, axis=2)
         rows = Transpose(keys, perm=[0 1 3 2])
         y = MatMul(rows, values)",
    );
    let options = Options::default().cache("k", "keys", 2).cache("v", "values", 2);
    let (mut session, mut plain) = (model.session_with(&APP.gpu, &options).unwrap(), model.session(&APP.gpu).unwrap());
    let (mut k, mut v) = (keys(0, 0), keys(0, 0));
    for step in 0..5 {
        let x = keys(step, 1);
        let expected = plain.run([("x", &x), ("k", &k), ("v", &v)]).unwrap();
        assert_close(&session.run([("x", &x)]).unwrap()["y"], &expected["y"], &format!("step {step}"));
        (k, v) = (expected["keys"].clone(), expected["values"].clone());
    }
    let next = session.prepare(&Bindings::from([("x", &keys(5, 1))])).unwrap();
    assert_eq!(next.commands() - next.dispatches().count(), 2, "each cache must be appended to by a copy");
}

#[test]
fn a_recurrent_state_starts_as_zeros_and_follows_the_recordings() {
    let model = graph(
        "x: f32[batch 2], h: f32[batch 2] -> next: f32, y: f32",
        "t = Mul(h, 2.0)\n next = Add(t, x)\n y = Neg(h)",
    );
    let mut session = model.session_with(&APP.gpu, &Options::default().state("h", "next")).unwrap();
    let y = APP.zeros(&[2, 2]);
    let bindings = Bindings::new().input("x", &APP.counting(&[2, 2])).output("y", &y);
    for _ in 0..2 {
        assert_fails(session.state("h"), &["before the first run"]);
        APP.frame(|encoder| session.record(encoder, &bindings)).unwrap();
        let twice = || APP.frame(|encoder| (0..2).for_each(|_| session.record(encoder, &bindings).unwrap()));
        Calls::during(twice).assert_none(TRANSFER);
        assert_eq!(read(&y), [-3.0, -6.0, -9.0, -12.0]);
        assert_eq!(session.state("h").unwrap(), floats(&[2, 2], [7, 14, 21, 28]));
        session.reset_state();
    }
}

#[test]
fn a_wrong_state_is_told_why() {
    let model = attention();
    let with = |options: Options| model.session_with(&APP.gpu, &options);
    assert_fails(with(Options::default().state("future", "present")), &["\"future\"", "\"past\""]);
    assert_fails(with(Options::default().cache("past", "present", 1)), &["axis 1", "open size"]);
    assert_fails(with(Options::default().state("past", "present").state("key", "present")), &["two states"]);
    let key = keys(0, 1);
    assert_fails(with(Options::default().state("past", "present")).unwrap().run([("key", &key)]), &["set_state"]);

    let mut session = caching(&model);
    assert_fails(session.run([("key", &key), ("past", &key)]), &["is a state"]);
    assert_fails(session.set_state("key", &key), &["\"key\" is not"]);
    session.set_state("past", &counting(&[3])).unwrap();
    assert_fails(session.run([("key", &key)]), &["\"past\"", "f32[3]"]);
}
