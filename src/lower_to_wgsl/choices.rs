//! The parameters that a schedule leaves to tuning.
//!
//! A schedule offers candidates, its default first, and is given the one that the target's [`Winners`](crate::Winners)
//! name for the region. Every candidate must give right results, since any of them may win on some device.

use std::cell::RefCell;
use std::fmt::Debug;

/// A parameter that a schedule offered candidates for.
pub(super) struct Offer {
    /// Whether it belongs to the kernel for small sizes.
    pub is_of_small_kernel: bool,
    /// The label of each candidate but the default.
    pub alternatives: Vec<String>,
}

/// Settles the parameters of one region.
#[derive(Clone, Copy)]
pub(super) struct Choices<'a> {
    winners: &'a [String],
    /// Where offers are noted, when a tuner is asking.
    offers: Option<&'a RefCell<Vec<Offer>>>,
    is_of_small_kernel: bool,
}

impl<'a> Choices<'a> {
    pub fn new(winners: &'a [String], offers: Option<&'a RefCell<Vec<Offer>>>) -> Self {
        Self { winners, offers, is_of_small_kernel: false }
    }

    /// The same for the region's kernel for small sizes, which has parameters of its own.
    pub fn of_small_kernel(self) -> Self {
        Self { is_of_small_kernel: true, ..self }
    }

    /// The value of the parameter `name`: the winner among `alternatives`, or else `default`.
    ///
    /// Alternatives are tried in order, so the likeliest go first. They may repeat, and are made only when needed. A
    /// candidate is known by its `Debug` text, which users see.
    pub fn choose<P: Debug>(self, name: &str, default: P, alternatives: impl IntoIterator<Item = P>) -> P {
        if self.winners.is_empty() && self.offers.is_none() {
            return default;
        }
        let prefix = if self.is_of_small_kernel { "small " } else { "" };
        let label = |candidate: &P| format!("{prefix}{name} = {candidate:?}");
        let (mut labels, mut chosen) = (vec![label(&default)], default);
        for candidate in alternatives {
            let label = label(&candidate);
            if self.winners.contains(&label) {
                chosen = candidate;
            }
            if !labels.contains(&label) {
                labels.push(label);
            }
        }
        if let Some(offers) = self.offers.filter(|_| labels.len() > 1) {
            let alternatives = labels.split_off(1);
            offers.borrow_mut().push(Offer { is_of_small_kernel: self.is_of_small_kernel, alternatives });
        }
        chosen
    }
}
