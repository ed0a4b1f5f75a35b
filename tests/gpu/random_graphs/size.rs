//! Sizes, which may differ between a graph's runs.

use std::fmt;

use fastrand::Rng;

pub const RUNS: usize = 2;

/// What a size is in each run. One that differs between them is symbolic in the model.
#[derive(Clone, Copy, PartialEq)]
pub struct Size(pub [usize; RUNS]);

impl Size {
    pub const ONE: Self = Self([1; RUNS]);

    pub fn fixed(self) -> Option<usize> {
        (self.least() == self.most()).then_some(self.0[0])
    }

    pub fn least(self) -> usize {
        self.0.into_iter().min().unwrap()
    }

    pub fn most(self) -> usize {
        self.0.into_iter().max().unwrap()
    }
}

impl From<usize> for Size {
    fn from(size: usize) -> Self {
        Self([size; RUNS])
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.fixed() {
            Some(size) => write!(f, "{size}"),
            None => write!(f, "s{}_{}", self.0[0], self.0[1]),
        }
    }
}

/// No run has more elements in `shape`, even with its empty axes left out.
pub fn volume(shape: &[Size]) -> usize {
    shape.iter().map(|size| size.most().max(1)).product()
}

/// Mostly small and odd, now and then a multiple of a tile, and rarely empty.
pub fn random_size(rng: &mut Rng) -> usize {
    match rng.u8(..90) {
        0 => 0,
        1..16 => 1,
        16..56 => rng.usize(2..8),
        56..74 => 4 << rng.u8(..5),
        _ => rng.usize(8..70),
    }
}

/// Enough for several tiles.
pub fn large_size(rng: &mut Rng) -> usize {
    if rng.bool() { 32 * rng.usize(1..5) } else { rng.usize(33..140) }
}

pub fn divisors(size: usize) -> Vec<usize> {
    (1..=size).filter(|&divisor| size.is_multiple_of(divisor)).collect()
}
