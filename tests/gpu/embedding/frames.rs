//! Whole frames: render, model and render, and what they cost.

use gridloom::ir::eval::{Datum, Evaluator};
use gridloom::{
    Bindings, DeviceTensor, Gpu, ImageOptions, Model, Options, Phase, Session, Tensor, TensorToTexture,
    TextureToTensor, wgpu,
};

use super::app::{APP, App, upscaler};
use super::calls::{COPY, CREATION, Calls, SCHEDULING, TRANSFER};

const FORMAT: wgpu::TextureFormat = wgpu::TextureFormat::Rgba8Unorm;

/// Draws a picture, upscales it, and draws the result.
struct Frame {
    picture: Tensor,
    scene: TensorToTexture,
    small: wgpu::Texture,
    reader: TextureToTensor,
    bindings: Bindings,
    writer: TensorToTexture,
    large: wgpu::Texture,
}

impl Frame {
    fn new(app: &App, width: usize, height: usize) -> Self {
        let mut random = fastrand::Rng::with_seed(width as u64);
        let levels = std::iter::repeat_with(|| f32::from(random.u8(..)) / 255.0).take(3 * height * width);
        let picture = Tensor::new([1, 3, height, width], levels.collect::<Vec<_>>()).unwrap();
        let (image, upscaled) = (app.zeros(picture.shape()), app.zeros(&[1, 3, 2 * height, 2 * width]));
        let [small, large] = [1, 2].map(|scale| app.target([width, height].map(|side| scale * side as u32), FORMAT));
        let options = &ImageOptions::default();
        Self {
            scene: TensorToTexture::new(&app.gpu.upload(&picture).unwrap(), FORMAT, options).unwrap(),
            reader: TextureToTensor::new(&small, &image, options).unwrap(),
            bindings: Bindings::new().input("image", &image).output("upscaled", &upscaled),
            writer: TensorToTexture::new(&upscaled, FORMAT, options).unwrap(),
            picture,
            small,
            large,
        }
    }

    fn record(&self, session: &mut Session, encoder: &mut wgpu::CommandEncoder) {
        self.scene.record(encoder, &self.small).unwrap();
        self.reader.record(encoder);
        session.record(encoder, &self.bindings).unwrap();
        self.writer.record(encoder, &self.large).unwrap();
    }

    /// Asserts that each byte is the nearest to what the reference evaluator computes. At a tie, either will do.
    fn check(&self, app: &App, model: &Model) {
        let module = model.compile_for(app.gpu.target(), Phase::Import, [("image", &self.picture)]).unwrap();
        let results = Evaluator::new(&module).call("main", vec![Datum::Array((&self.picture).into())]).unwrap();
        let Datum::Array(planes) = &results[0] else { panic!("the result is not a tensor") };
        let planes = planes.to_tensor(false).unwrap();
        let (planes, texels) = (planes.as_slice::<f32>().unwrap(), app.texels(&self.large));
        assert_eq!(4 * planes.len(), 3 * texels.len());
        for (at, &byte) in texels.iter().enumerate() {
            let expected = 255.0 * planes.get(at % 4 * texels.len() / 4 + at / 4).unwrap_or(&1.0);
            assert!((f32::from(byte) - expected).abs() <= 0.501, "byte {at} is {byte}, not {expected}");
        }
    }
}

/// What wgpu's allocator has handed out once the device is idle. Metal's does not say.
fn report(app: &App) -> Option<wgpu::AllocatorReport> {
    app.frame(|_| ());
    app.wait();
    let report = app.device.generate_allocator_report();
    assert!(report.is_some() || app.gpu.info().backend != wgpu::Backend::Vulkan);
    report
}

fn allocated(app: &App) -> Option<u64> {
    report(app).map(|report| report.total_allocated_bytes)
}

#[test]
fn frames_of_two_sizes_in_one_submit_are_right_to_the_pixel() {
    let model = upscaler();
    let mut session = model.session(&APP.gpu).unwrap();
    let frames = [Frame::new(&APP, 5, 3), Frame::new(&APP, 13, 9)];
    let record =
        |encoder: &mut _| Calls::during(|| frames.iter().for_each(|frame| frame.record(&mut session, encoder)));
    let calls = APP.frame(record);
    calls.assert_none(SCHEDULING);
    assert!(!calls.of(CREATION).is_empty(), "the first frame makes bind groups, and the watcher must see that");
    frames.iter().for_each(|frame| frame.check(&APP, &model));
}

#[test]
fn a_thousand_warm_frames_create_nothing_and_transfer_nothing() {
    let (app, model) = (App::new(), upscaler());
    let mut session = model.session(&app.gpu).unwrap();
    let frame = Frame::new(&app, 4, 3);
    app.frame(|encoder| frame.record(&mut session, encoder));
    let before = (allocated(&app), session.statistics());
    let calls = Calls::during(|| (0..1000).for_each(|_| app.frame(|encoder| frame.record(&mut session, encoder))));
    calls.assert_none(&[CREATION, TRANSFER, COPY, &["Device::poll"]].concat());
    assert_eq!((allocated(&app), session.statistics()), before);

    let reading = Calls::during(|| frame.check(&app, &model));
    assert!([TRANSFER, COPY, SCHEDULING].iter().all(|names| !reading.of(names).is_empty()), "the watcher is blind");
}

#[test]
fn dropping_everything_gives_the_memory_back() {
    let app = App::new();
    let before = allocated(&app);
    let mut session = upscaler().session(&app.gpu).unwrap();
    let frame = Frame::new(&app, 32, 32);
    app.frame(|encoder| frame.record(&mut session, encoder));
    assert!(allocated(&app) >= before.map(|bytes| bytes + session.statistics().device_bytes));
    drop((session, frame));
    assert_eq!(allocated(&app), before);
}

#[test]
fn a_session_lets_go_of_the_tensors_of_earlier_window_sizes() {
    let app = App::new();
    let mut session = upscaler().session(&app.gpu).unwrap();
    let mut show = |width| {
        let frame = Frame::new(&app, width, 8);
        app.frame(|encoder| frame.record(&mut session, encoder));
        (report(&app).map(|report| report.allocations.len()), session.statistics())
    };
    // Widths that are multiples of four have kernels of their own.
    show(23);
    let first = show(24);
    (16..24).for_each(|width| _ = show(width));
    assert_eq!(show(24), first);
}

#[test]
fn four_threads_run_sessions_that_share_weights_and_pipelines() {
    let (app, model) = (App::new(), upscaler());
    let mut first = pollster::block_on(model.session_async(&app.gpu, &Options::default())).unwrap();
    let (pipelines, before) = (first.statistics().pipelines, allocated(&app));
    let sessions = [(); 4].map(|()| model.session(&app.gpu).unwrap());
    assert!(allocated(&app) <= before.map(|bytes| bytes + first.statistics().device_bytes / 4));
    std::thread::scope(|scope| {
        for (mut session, width) in sessions.into_iter().zip(3..) {
            let (app, model) = (&app, &model);
            scope.spawn(move || {
                let frame = Frame::new(app, width, 4);
                (0..20).for_each(|_| app.frame(|encoder| frame.record(&mut session, encoder)));
                frame.check(app, model);
            });
        }
    });
    app.frame(|encoder| Frame::new(&app, 40, 30).record(&mut first, encoder));
    assert_eq!(first.statistics().pipelines, pipelines, "session_async must have built them all");
}

#[test]
fn the_types_and_futures_can_cross_threads() {
    fn shared<T: Send + Sync>() {}
    fn sent(_: impl Send) {}
    shared::<(Model, Gpu, DeviceTensor, Bindings, TextureToTensor, TensorToTexture)>();
    let (mut session, x) = (APP.session("x: f32[2] -> y: f32", "y = Neg(x)"), APP.counting(&[2]));
    let bindings = Bindings::new().input("x", &x);
    sent(session.check_async());
    sent(x.read_async());
    let running = std::thread::spawn(move || {
        sent(session.run_async(&bindings));
        pollster::block_on(session.run_async(&bindings))
    });
    assert_eq!(running.join().unwrap().unwrap()["y"].as_slice::<f32>().unwrap(), [-1.0, -2.0]);
}
