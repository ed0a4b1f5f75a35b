//! Lists what tuning can choose in a program.

use std::cell::RefCell;

use rustc_hash::FxHashSet;

use super::choices::Choices;
use super::kernels::{ROUNDED, kernel_names};
use super::key::Key;
use super::region::Region;
use super::schedules;
use super::siblings::SEPARATOR;
use crate::ir::{Module, Op, OpKind};
use crate::{Result, Target};

/// A kernel that has parameters to tune.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tunable {
    /// The first of the dispatch regions that share it.
    pub region: Op,
    /// What [`Winners`](crate::Winners) know that region by.
    pub key: u64,
    /// The kernel's name.
    pub name: String,
    /// For each parameter, the label of each candidate other than the default. At most one of them wins.
    pub parameters: Vec<Vec<String>>,
}

impl Tunable {
    /// The names of the kernels whose parameters apply to a dispatch of the kernel `dispatched`.
    pub fn names_in(dispatched: &str) -> Vec<&str> {
        dispatched.split(SEPARATOR).map(|name| name.strip_suffix(ROUNDED).unwrap_or(name)).collect()
    }
}

/// The distinct kernels of a program in the `dispatch` phase that have parameters to tune.
pub fn tunables(module: &Module, target: &Target) -> Result<Vec<Tunable>> {
    let (mut tunables, mut seen) = (Vec::new(), FxHashSet::default());
    for op in module.all_ops().into_iter().filter(|&op| module[op].kind == OpKind::DispatchRegion) {
        let key = Key::of(module, op);
        let digest = key.digest(target);
        if !seen.insert(digest) {
            continue;
        }
        let (region, offers) = (Region::analyze(module, op)?, RefCell::default());
        let plan = schedules::plan(module, &region, &key.is_constant, target, Choices::new(&[], Some(&offers)))?;
        let (small, general): (Vec<_>, Vec<_>) = offers.take().into_iter().partition(|offer| offer.is_of_small_kernel);
        for (name, offers) in kernel_names(module, &region, &*plan.general).into_iter().zip([general, small]) {
            let parameters: Vec<_> = offers.into_iter().map(|offer| offer.alternatives).collect();
            tunables.extend((!parameters.is_empty()).then_some(Tunable { region: op, key: digest, name, parameters }));
        }
    }
    Ok(tunables)
}
