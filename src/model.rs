//! A loaded model, which needs no device.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};

use bytes::Bytes;
use futures::channel::oneshot;

use crate::hal::lock;
use crate::ir::{self, Expr, Location, MemorySpace, Module, OpKind, Port};
use crate::onnx::{self, Graph, ImportError, Specialization};
use crate::session::{Deployment, Interface, Pinning};
use crate::{Dim, Error, Gpu, Options, Phase, Result, Session, Target, Tensor, TensorInfo, phases};

/// An ONNX model or a program in the IR. Clones are cheap, and share it.
#[derive(Clone)]
pub struct Model(Arc<Contents>);

struct Contents {
    source: Source,
    inputs: Vec<TensorInfo>,
    outputs: Vec<TensorInfo>,
    /// What its sessions share, for each device that it has any on.
    deployments: Mutex<Vec<Weak<Deployment>>>,
}

enum Source {
    Onnx(Graph),
    /// With whether the host holds each input.
    Ir(Box<Module>, Vec<bool>),
}

impl Model {
    /// Loads an `.mlir` file, or else an ONNX one. Weights are mapped, so the files must not change while they are in use.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        match Self::is_text(path.as_ref()) {
            true => Self::from_module(Module::load(path)?),
            false => Graph::load(path).map(Self::from_graph),
        }
    }

    /// Decodes an ONNX model that has no external data.
    pub fn from_bytes(bytes: impl Into<Bytes>) -> Result<Self> {
        Graph::from_bytes(bytes.into()).map(Self::from_graph)
    }

    /// Verifies a program of any phase, which starts at `@main`.
    pub fn from_module(mut module: Module) -> Result<Self> {
        ir::verify(&module)?;
        // Whoever held the module may have changed its kernels, so they keep all shader checks.
        for op in module.all_ops() {
            if let OpKind::Entry(entry) = &module[op].kind {
                module.set_kind(op, OpKind::Entry(ir::EntryPoint { trusted: false, ..(**entry).clone() }.into()));
            }
        }
        let Some((function, location)) = module.main().map(|(op, function)| (function, &module[op].location)) else {
            return Err(Location::Unknown.invalid("there is no function @main to start at"));
        };
        let inputs = describe(&function.arguments, "arg", location)?;
        let outputs = describe(&function.results, "result", location)?;
        let on_host = |port: &Port| !port.ty.is_tensor() && port.ty.memory_space() != Some(MemorySpace::Device);
        let on_host = function.arguments.iter().map(on_host).collect();
        Ok(Self::new(Source::Ir(Box::new(module), on_host), inputs, outputs))
    }

    fn from_graph(graph: Graph) -> Self {
        let (inputs, outputs) = (graph.inputs().to_vec(), graph.outputs().to_vec());
        Self::new(Source::Onnx(graph), inputs, outputs)
    }

    fn new(source: Source, inputs: Vec<TensorInfo>, outputs: Vec<TensorInfo>) -> Self {
        Self(Arc::new(Contents { source, inputs, outputs, deployments: Mutex::default() }))
    }

    /// What a run must provide.
    pub fn inputs(&self) -> &[TensorInfo] {
        &self.0.inputs
    }

    /// What a run gives.
    pub fn outputs(&self) -> &[TensorInfo] {
        &self.0.outputs
    }

    /// Compiles the model for `gpu` and uploads its weights, unless another of its sessions there has.
    pub fn session(&self, gpu: &Gpu) -> Result<Session> {
        self.session_with(gpu, &Options::default())
    }

    /// The same with options.
    pub fn session_with(&self, gpu: &Gpu, options: &Options) -> Result<Session> {
        let mut deployments = lock(&self.0.deployments);
        deployments.retain(|deployment| deployment.strong_count() > 0);
        let target = gpu.0.target_for(options.precision);
        let is_same = |other: &Arc<Deployment>| Arc::ptr_eq(&other.device, &gpu.0) && other.target == target;
        let existing = deployments.iter().filter_map(Weak::upgrade).find(is_same);
        let deployment = existing.unwrap_or_else(|| {
            let deployment = Arc::new(Deployment::new(self.clone(), gpu.0.clone(), target));
            deployments.push(Arc::downgrade(&deployment));
            deployment
        });
        drop(deployments);
        Session::new(deployment, options)
    }

    /// The same on a thread of its own, for any executor. It also builds the pipelines, so that no run stalls for them.
    pub fn session_async(&self, gpu: &Gpu, options: &Options) -> impl Future<Output = Result<Session>> + use<> {
        let (model, gpu, options, (sender, receiver)) =
            (self.clone(), gpu.clone(), options.clone(), oneshot::channel());
        let make = move || model.session_with(&gpu, &options).and_then(Session::compiled);
        let thread = std::thread::Builder::new().spawn(move || _ = sender.send(make()));
        async move {
            thread.map_err(|cause| Error::Device(format!("cannot start a thread to make the session: {cause}")))?;
            receiver.await.unwrap_or_else(|_| Err(Error::Device("the thread that made the session panicked".into())))
        }
    }

    /// The model's IR at `phase`, for any sizes that `options` leaves open.
    pub fn compile(&self, target: &Target, phase: Phase, options: &Options) -> Result<Module> {
        let interface = Interface::new(self, options)?;
        let needs = |what: &str| Error::Input(format!("the program depends on {what}: give inputs to compile it for"));
        self.lower(&interface.general(), &target.with_precision(options.precision), phase).map_err(|refusal| {
            match refusal {
                ImportError::Failed(error) => error,
                ImportError::NeedsShapes => needs("the sizes of its inputs"),
                ImportError::NeedsValues(inputs) => {
                    let names: Vec<_> = inputs.iter().map(|&position| &self.inputs()[position].name).collect();
                    needs(&format!("the values of {names:?}"))
                }
            }
        })
    }

    /// The model's IR at `phase` for the sizes of `inputs`, and for the values of those that decide its structure.
    pub fn compile_for<'a>(
        &self,
        target: &Target,
        phase: Phase,
        inputs: impl IntoIterator<Item = (&'a str, &'a Tensor)>,
    ) -> Result<Module> {
        let mut interface = Interface::new(self, &Options::default())?;
        let inputs = interface.arrange(inputs)?;
        loop {
            let arguments = interface.arguments(inputs.iter().copied())?;
            match self.lower(&interface.specialize(&arguments, Pinning::All), target, phase) {
                Ok(module) => return Ok(module),
                Err(refusal) => interface.learn(refusal)?,
            }
        }
    }

    /// Whether `path` names MLIR text.
    pub(crate) fn is_text(path: &Path) -> bool {
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("mlir"))
    }

    /// Whether a program for pinned sizes differs from the general one.
    pub(crate) fn can_specialize(&self) -> bool {
        matches!(self.0.source, Source::Onnx(_))
    }

    /// Whether the host holds each input.
    pub(crate) fn inputs_on_host(&self) -> Vec<bool> {
        match &self.0.source {
            Source::Onnx(_) => vec![false; self.inputs().len()],
            Source::Ir(_, on_host) => on_host.clone(),
        }
    }

    pub(crate) fn lower(
        &self,
        specialization: &Specialization,
        target: &Target,
        phase: Phase,
    ) -> Result<Module, ImportError> {
        let mut module = match &self.0.source {
            Source::Onnx(graph) => onnx::import(graph, specialization)?,
            Source::Ir(module, _) => Module::clone(module),
        };
        phases::lower(&mut module, target, phase)?;
        Ok(module)
    }
}

/// What a user sees of the arguments or the results of `@main`.
fn describe(ports: &[Port], prefix: &str, location: &Location) -> Result<Vec<TensorInfo>> {
    let dim = |size: &Expr| match (size.as_constant(), size.as_symbol()) {
        (Some(size), _) => Dim::Fixed(size as usize),
        (_, Some(symbol)) if symbol != ir::expr::Symbol::UNKNOWN => Dim::Named(symbol.to_string()),
        _ => Dim::Any,
    };
    let mut infos: Vec<TensorInfo> = Vec::new();
    for (position, Port { ty, name, unsigned }) in ports.iter().enumerate() {
        let name = name.as_deref().map_or_else(|| format!("{prefix}{position}"), str::to_owned);
        if matches!(ty, ir::Type::Function(_) | ir::Type::Unranked(..)) {
            return Err(location.invalid(format!("{name:?} of @main must be a scalar or have a rank, unlike {ty}")));
        }
        if prefix == "arg" && infos.iter().any(|other| other.name == name) {
            return Err(location.invalid(format!("@main has two arguments called {name:?}")));
        }
        infos.push(TensorInfo {
            name,
            dtype: ty.element().dtype(*unsigned),
            shape: Some(ty.shape().iter().map(dim).collect()),
        });
    }
    Ok(infos)
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("inputs", &self.inputs()).field("outputs", &self.outputs()).finish()
    }
}
