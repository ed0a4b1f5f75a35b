//! What the sessions of one model on one device share: programs, weights and pipelines.

use std::sync::{Arc, Mutex};

use super::matrix_trial;
use crate::hal::{Device, lock};
use crate::ir::Module;
use crate::onnx::{ImportError, Specialization};
use crate::passes::{Cache, store_caches};
use crate::sequencer::{Program, Recent, Residents};
use crate::{Model, Phase, Target, phases};

/// How many specializations of a model are remembered.
const PROGRAMS: usize = 16;

/// What came of compiling a specialization.
#[derive(Clone)]
enum Outcome {
    Program(Arc<Program>),
    NeedsShapes,
    NeedsValues(Vec<usize>),
}

pub struct Deployment {
    pub model: Model,
    pub device: Arc<Device>,
    /// The device's, with the precision and the winners that its sessions have.
    pub target: Target,
    pub residents: Residents,
    outcomes: Mutex<Recent<(Specialization, Vec<Cache>), Outcome, PROGRAMS>>,
}

impl Deployment {
    pub fn new(model: Model, device: Arc<Device>, target: Target) -> Self {
        Self { model, residents: Residents::new(device.clone()), device, target, outcomes: Mutex::default() }
    }

    /// Whether [`program`](Self::program) would answer at once.
    pub fn knows(&self, specialization: &Specialization, caches: &[Cache]) -> bool {
        lock(&self.outcomes).get(&(specialization.clone(), caches.to_vec())).is_some()
    }

    /// The program for `specialization`, which is compiled and uploaded if it is new.
    pub fn program(&self, specialization: &Specialization, caches: &[Cache]) -> Result<Arc<Program>, ImportError> {
        let key = (specialization.clone(), caches.to_vec());
        let known = lock(&self.outcomes).get(&key);
        let outcome = match known {
            Some(outcome) => outcome,
            None => {
                let outcome = match self.lower(specialization, caches) {
                    Ok(module) => Outcome::Program(Arc::new(Program::load(module, &self.residents)?)),
                    Err(ImportError::NeedsShapes) => Outcome::NeedsShapes,
                    Err(ImportError::NeedsValues(inputs)) => Outcome::NeedsValues(inputs),
                    Err(failure) => return Err(failure),
                };
                lock(&self.outcomes).insert(key, outcome.clone());
                outcome
            }
        };
        match outcome {
            Outcome::Program(program) => Ok(program),
            Outcome::NeedsShapes => Err(ImportError::NeedsShapes),
            Outcome::NeedsValues(inputs) => Err(ImportError::NeedsValues(inputs)),
        }
    }

    fn lower(&self, specialization: &Specialization, caches: &[Cache]) -> Result<Module, ImportError> {
        let module = self.lower_for(&self.target, specialization, caches)?;
        if matrix_trial::passes(&module, &self.device) {
            return Ok(module);
        }
        self.lower_for(&Target { matrices: Vec::new(), ..self.target.clone() }, specialization, caches)
    }

    fn lower_for(
        &self,
        target: &Target,
        specialization: &Specialization,
        caches: &[Cache],
    ) -> Result<Module, ImportError> {
        if caches.is_empty() {
            return self.model.lower(specialization, target, Phase::Sequencer);
        }
        let mut module = self.model.lower(specialization, target, Phase::Optimized)?;
        store_caches(&mut module, caches)?;
        phases::lower(&mut module, target, Phase::Sequencer)?;
        Ok(module)
    }
}
