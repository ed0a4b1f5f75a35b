//! The results of a run.

use std::ops::Index;

use crate::Tensor;

/// A run's outputs, in the model's order. Index it by name or by position.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outputs(pub(super) Vec<(String, Tensor)>);

impl Outputs {
    /// The output of this name.
    pub fn get(&self, name: &str) -> Option<&Tensor> {
        self.iter().find_map(|(other, tensor)| (other == name).then_some(tensor))
    }

    /// Each output with its name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Tensor)> {
        self.0.iter().map(|(name, tensor)| (name.as_str(), tensor))
    }

    /// The number of outputs.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Index<&str> for Outputs {
    type Output = Tensor;

    /// # Panics
    /// If there is no such output, as a map does. [`get`](Self::get) does not.
    fn index(&self, name: &str) -> &Tensor {
        self.get(name).unwrap_or_else(|| panic!("there is no output {name:?} in {:?}", self.0))
    }
}

impl Index<usize> for Outputs {
    type Output = Tensor;

    /// # Panics
    /// If there are too few outputs, as a slice does.
    fn index(&self, position: usize) -> &Tensor {
        &self.0[position].1
    }
}

impl IntoIterator for Outputs {
    type Item = (String, Tensor);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
