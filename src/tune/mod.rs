//! Searches the parameters of a model's kernels on the device at hand, and keeps the winners for later sessions.

mod search;
mod trial;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use self::trial::Trial;
use crate::hal::{Verdict, Verdicts, lock};
use crate::ir::Module;
use crate::ir::expr::Symbol;
use crate::lower_to_wgsl::{Tunable, tunables};
use crate::{Gpu, Model, Options, Phase, Result, Target, Tensor};

/// How [`Model::tune`] searches.
#[derive(Clone, Debug)]
pub struct TuneOptions {
    /// After this long it starts no more candidates. The next search carries on with the kernels that are left.
    pub budget: Duration,
    /// Whether to search again for kernels that an earlier search has finished.
    pub again: bool,
}

impl Default for TuneOptions {
    fn default() -> Self {
        Self { budget: Duration::from_secs(60), again: false }
    }
}

/// The candidate that [`Model::tune`] is about to try.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct TuneProgress<'a> {
    /// The kernel's name.
    pub kernel: &'a str,
    /// The parameter and its value.
    pub candidate: &'a str,
    /// How many kernels have been searched.
    pub done: usize,
    /// How many there are to search.
    pub total: usize,
}

/// What [`Model::tune`] found for one kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TunedKernel {
    /// The kernel's name.
    pub name: String,
    /// Its part of the model's time on the device before the search, from 0 to 1.
    pub share: f64,
    /// Its time by itself with the default parameters.
    pub default_time: Duration,
    /// Its time by itself with the winners.
    pub time: Duration,
    /// The parameters that beat the defaults.
    pub winners: Vec<String>,
    /// How many candidates were tried.
    pub tried: usize,
    /// Those that failed or whose results differed, each with the reason.
    pub rejected: Vec<String>,
    /// Whether the budget lasted for all its candidates.
    pub is_finished: bool,
}

/// What [`Model::tune`] did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TuneReport {
    /// The kernels that it searched, the slowest first.
    pub kernels: Vec<TunedKernel>,
    /// How many it passed over because an earlier search had finished them.
    pub known: usize,
    /// How many the budget did not last for.
    pub left: usize,
    /// Where the winners are kept. If the cache is off, they last only as long as the [`Gpu`].
    pub file: Option<PathBuf>,
}

/// The kernels that a run dispatched, in the program that they come from.
struct Workload {
    module: Module,
    /// Each with its share of the time, the largest first.
    kernels: Vec<(Tunable, f64)>,
}

impl Model {
    /// Times other parameters for each kernel that a run on `inputs` dispatches, and keeps those that give the same
    /// results clearly faster. Sessions that are made later on the same adapter and driver use them, in any process.
    ///
    /// A winner holds for the kernel as `options` compile it, in whichever model it appears. States and caches play no
    /// part here: give them among the `inputs`, at a typical size.
    pub fn tune<'a>(
        &self,
        gpu: &Gpu,
        options: &Options,
        inputs: impl IntoIterator<Item = (&'a str, &'a Tensor)>,
        tuning: &TuneOptions,
        mut progress: impl FnMut(TuneProgress<'_>),
    ) -> Result<TuneReport> {
        let (start, inputs, disk) = (Instant::now(), Vec::from_iter(inputs), &gpu.0.disk);
        let mut options = options.clone();
        options.feedback.clear();
        let shares = self.time_shares(gpu, &options, &inputs)?;
        let target = gpu.0.target_for(options.precision);
        let Workload { module, mut kernels } = self.workload(&target, &options, &inputs, &shares)?;
        let sizes = self.symbol_sizes(&module, &inputs);

        let mut verdicts = Verdicts::read(disk);
        // A folder that cannot be written should show before the search, and not after.
        verdicts.write(disk)?;
        let all = kernels.len();
        let id = |kernel: &Tunable| (kernel.key, kernel.name.clone());
        kernels
            .retain(|(kernel, _)| tuning.again || !verdicts.0.get(&id(kernel)).is_some_and(|known| known.is_finished));
        let (total, has_time) = (kernels.len(), || start.elapsed() < tuning.budget);
        let mut report =
            TuneReport { kernels: Vec::new(), known: all - total, left: total, file: Verdicts::path(disk) };
        for (done, (kernel, share)) in kernels.iter().enumerate().take_while(|_| has_time()) {
            let may_try = |candidate: &str| {
                progress(TuneProgress { kernel: &kernel.name, candidate, done, total });
                has_time()
            };
            let found = match Trial::new(gpu, &target, &module, kernel, &sizes)? {
                Some(trial) => search::search(&trial, kernel, *share, may_try)?,
                None => None,
            };
            report.left -= usize::from(found.as_ref().is_none_or(|found| found.is_finished));
            let Some(found) = found else { continue };
            // Another process may have written meanwhile.
            verdicts.0.extend(Verdicts::read(disk).0);
            if found.is_finished || !verdicts.0.contains_key(&id(kernel)) {
                verdicts
                    .0
                    .insert(id(kernel), Verdict { is_finished: found.is_finished, labels: found.winners.clone() });
            }
            verdicts.write(disk)?;
            lock(&gpu.0.winners).set(kernel.key, verdicts.winners().get(kernel.key).to_vec());
            report.kernels.push(found);
        }
        Ok(report)
    }

    /// The part of a warm run's time on the device that goes to the kernels of each name.
    fn time_shares(&self, gpu: &Gpu, options: &Options, inputs: &[(&str, &Tensor)]) -> Result<FxHashMap<String, f64>> {
        let mut session = self.session_with(gpu, options)?;
        session.run(inputs.iter().copied())?;
        let profile = session.profile(inputs.iter().copied())?;
        let total = profile.iter().map(|row| row.time.as_secs_f64()).sum::<f64>().max(f64::MIN_POSITIVE);
        let mut shares = FxHashMap::default();
        for row in &profile {
            let names = Tunable::names_in(&row.kernel);
            let share = row.time.as_secs_f64() / total / names.len() as f64;
            names.into_iter().for_each(|name| *shares.entry(name.to_owned()).or_default() += share);
        }
        Ok(shares)
    }

    /// A session runs the general program if that fits its inputs, and else one for their very sizes. The names of the
    /// kernels tell which.
    fn workload(
        &self,
        target: &Target,
        options: &Options,
        inputs: &[(&str, &Tensor)],
        shares: &FxHashMap<String, f64>,
    ) -> Result<Workload> {
        let in_module = |module: Module| -> Result<Workload> {
            let all = tunables(&module, target)?;
            let share = |kernel: &Tunable| {
                Some(shares.get(&kernel.name)? / all.iter().filter(|other| other.name == kernel.name).count() as f64)
            };
            let mut kernels: Vec<_> = all.iter().filter_map(|kernel| Some((kernel.clone(), share(kernel)?))).collect();
            kernels.sort_by(|a, b| b.1.total_cmp(&a.1));
            Ok(Workload { module, kernels })
        };
        let pinned = in_module(self.compile_for(target, Phase::Dispatch, inputs.iter().copied())?)?;
        let general = self.compile(target, Phase::Dispatch, options).ok().map(in_module).transpose()?;
        Ok(general.filter(|general| general.kernels.len() >= pinned.kernels.len()).unwrap_or(pinned))
    }

    /// The sizes that `inputs` give to the symbols of `module`.
    fn symbol_sizes(&self, module: &Module, inputs: &[(&str, &Tensor)]) -> FxHashMap<Symbol, usize> {
        let Some((_, main)) = module.main() else { return FxHashMap::default() };
        let given = main.arguments.iter().zip(self.inputs()).filter_map(|(port, input)| {
            Some(port.ty.shape().iter().zip(inputs.iter().find(|(name, _)| *name == input.name)?.1.shape()))
        });
        given.flatten().filter_map(|(size, &value)| Some((size.as_symbol()?, value))).collect()
    }
}
