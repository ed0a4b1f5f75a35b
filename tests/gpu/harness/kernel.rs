//! Kernels that a test writes by hand, with the builder.

use gridloom::ir::{
    Access, Axis, Builder, Elements, EntryPoint, EntryRef, MemorySpace, Module, Op, OpKind, Port, ScalarOp, ScalarType,
    Type, Value, Values,
};
use gridloom::lower_to_wgsl::{Shader, to_naga};
use gridloom::wgpu::util::DeviceExt;
use gridloom::{Gpu, Result, Target, wgpu};

use super::program::run_module;
use super::translations::check_translations;

const WORKGROUP_SIZE: u32 = 32;

/// A program that dispatches one kernel over `invocations`.
pub struct Kernel {
    module: Module,
    entry: Op,
    invocations: u32,
    outputs: Vec<Type>,
}

impl Kernel {
    /// `body` gets the invocation's number and a memref for each input and output. Only `invocations` of them run it.
    pub fn new(
        inputs: &[Type],
        outputs: &[Type],
        invocations: usize,
        body: impl FnOnce(&mut Builder<'_>, Value, &[Value]) -> Result<()>,
    ) -> Self {
        let mut module = Module::default();
        let top = module.top();
        let executable = Builder::at_end(&mut module, top).push(OpKind::Executable("tests".into()), &[], []);
        let block = module.add_body(executable, []);
        let entry = EntryPoint {
            name: "kernel".into(),
            tile: [WORKGROUP_SIZE, 1, 1],
            workgroup_size: [WORKGROUP_SIZE, 1, 1],
            access: [vec![Access::Read; inputs.len()], vec![Access::Write; outputs.len()]].concat(),
            zeroed: false,
            trusted: false,
            cost: None,
        };
        let mut builder = Builder::at_end(&mut module, block);
        let entry = builder.push(OpKind::Entry(entry.into()), &[], []);
        let memref = |ty: &Type| Type::memref(ty.shape(), ty.element(), MemorySpace::Device);
        let fill = |b: &mut Builder<'_>, memrefs: &[Value]| {
            let group = b.push_value(OpKind::WorkgroupId(Axis::X), &[], Type::INDEX);
            let local = b.push_value(OpKind::LocalId(Axis::X), &[], Type::INDEX);
            let id = b.affine(group, WORKGROUP_SIZE as usize, 0)?;
            let (id, count) = (b.scalar(ScalarOp::AddI, &[id, local])?, b.index(invocations as i64));
            let is_inside = b.scalar(ScalarOp::CmpI(gridloom::ir::IntPredicate::Ult), &[id, count])?;
            let branch = b.push(OpKind::If, &[is_inside], []);
            b.add_body(branch, [], OpKind::ScfYield, |b, _| body(b, id, memrefs).map(|()| Values::new()))?;
            b.module.add_region(branch);
            Ok(Values::new())
        };
        builder.add_body(entry, inputs.iter().chain(outputs).map(memref), OpKind::Yield, fill).unwrap();

        let (mut b, arguments) =
            Builder::function(&mut module, "main", inputs.iter().cloned().map(Port::from).collect());
        let operands = [&[invocations as i64, 1, 1].map(|size| b.index(size)), &arguments[..]].concat();
        let kernel = EntryRef { executable: "tests".into(), entry: "kernel".into() };
        let dispatch = b.push(OpKind::Dispatch(kernel), &operands, outputs.to_vec());
        let results = b.module[dispatch].results.clone();
        b.ret(&results, |_, _| {});
        Self { module, entry, invocations: invocations as u32, outputs: outputs.to_vec() }
    }

    pub fn shader(&self, target: &Target) -> Result<Shader> {
        to_naga(&self.module, self.entry, target)
    }

    /// Runs it in a session, as a user would.
    pub fn run(&self, gpu: &Gpu, inputs: &[Elements]) -> Result<Vec<Elements>> {
        run_module(&self.module, gpu, &[inputs.to_vec()]).map(|mut runs| runs.remove(0))
    }

    /// Runs its WGSL text on bare wgpu, with none of wgpu's guards. Each memref must fit in one binding.
    pub fn run_text(&self, gpu: &Gpu, inputs: &[Elements]) -> Vec<Elements> {
        let (device, shader) = (gpu.device(), self.shader(gpu.target()).unwrap());
        check_translations(&shader);
        let source = wgpu::ShaderSource::Wgsl(shader.wgsl().unwrap().into());
        let descriptor = wgpu::ShaderModuleDescriptor { label: None, source };
        // SAFETY: the tests' kernels stay within their buffers, and their loops end.
        let module = unsafe { device.create_shader_module_trusted(descriptor, wgpu::ShaderRuntimeChecks::unchecked()) };
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &module,
            entry_point: Some(Shader::ENTRY_POINT),
            compilation_options: wgpu::PipelineCompilationOptions::default(),
            cache: None,
        });

        // Outputs start as ones, which a narrow store must clear.
        let outputs = self.outputs.iter().map(|ty| vec![0xff; ty.static_bytes().unwrap() as usize]);
        let contents = inputs.iter().map(|input| input.to_bytes().to_vec()).chain(outputs).chain([vec![0; 16]]);
        let buffer = |mut contents: Vec<u8>| {
            contents.resize(contents.len().next_multiple_of(32), 0);
            let usage = wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::UNIFORM | wgpu::BufferUsages::COPY_SRC;
            device.create_buffer_init(&wgpu::util::BufferInitDescriptor { label: None, contents: &contents, usage })
        };
        let buffers: Vec<_> = contents.map(buffer).collect();
        let entry =
            |(binding, buffer)| wgpu::BindGroupEntry { binding, resource: wgpu::Buffer::as_entire_binding(buffer) };
        let entries: Vec<_> = (0..).zip(&buffers).map(entry).collect();
        let layout = pipeline.get_bind_group_layout(0);
        let group =
            device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout: &layout, entries: &entries });

        let mut encoder = device.create_command_encoder(&wgpu::CommandEncoderDescriptor::default());
        let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor::default());
        pass.set_pipeline(&pipeline);
        pass.set_bind_group(0, &group, &[]);
        pass.dispatch_workgroups(self.invocations.div_ceil(WORKGROUP_SIZE), 1, 1);
        drop(pass);
        gpu.queue().submit([encoder.finish()]);
        self.outputs.iter().zip(&buffers[inputs.len()..]).map(|(ty, buffer)| download(gpu, buffer, ty)).collect()
    }
}

fn download(gpu: &Gpu, buffer: &wgpu::Buffer, ty: &Type) -> Elements {
    let (sender, receiver) = std::sync::mpsc::channel();
    let send = move |read: Result<wgpu::util::DownloadBuffer, _>| sender.send(read.unwrap().to_vec()).unwrap();
    wgpu::util::DownloadBuffer::read_buffer(gpu.device(), gpu.queue(), &buffer.slice(..), send);
    gpu.device().poll(wgpu::PollType::wait_indefinitely()).unwrap();
    let mut bytes = receiver.recv().unwrap();
    bytes.truncate(ty.static_bytes().unwrap() as usize);
    Elements::from_bytes(ty.element(), ty.static_shape().unwrap(), bytes.into()).unwrap()
}

/// Short ways to add a kernel's ops.
pub trait KernelBuilder {
    /// `index * factor + offset`.
    fn affine(&mut self, index: Value, factor: usize, offset: usize) -> Result<Value>;
    fn load(&mut self, memref: Value, index: Value) -> Value;
    fn store(&mut self, value: Value, memref: Value, index: Value);
    /// The bits of a scalar, as an `i64`.
    fn bits_of(&mut self, value: Value) -> Result<Value>;
}

impl KernelBuilder for Builder<'_> {
    fn affine(&mut self, index: Value, factor: usize, offset: usize) -> Result<Value> {
        let (factor, offset) = (self.index(factor as i64), self.index(offset as i64));
        let scaled = self.scalar(ScalarOp::MulI, &[index, factor])?;
        self.scalar(ScalarOp::AddI, &[scaled, offset])
    }

    fn load(&mut self, memref: Value, index: Value) -> Value {
        self.push_value(OpKind::Load, &[memref, index], self.ty(memref).element().into())
    }

    fn store(&mut self, value: Value, memref: Value, index: Value) {
        self.push(OpKind::Store, &[value, memref, index], []);
    }

    fn bits_of(&mut self, value: Value) -> Result<Value> {
        match self.ty(value).element() {
            ScalarType::I64 => Ok(value),
            ScalarType::Index => self.cast(ScalarOp::IndexCastUI, value, ScalarType::I64),
            ty if ty.is_float() => {
                let integer = ScalarType::from_name(&format!("i{}", ty.bits())).unwrap();
                let bits = self.cast(ScalarOp::Bitcast, value, integer)?;
                self.bits_of(bits)
            }
            _ => self.cast(ScalarOp::ExtUI, value, ScalarType::I64),
        }
    }
}
