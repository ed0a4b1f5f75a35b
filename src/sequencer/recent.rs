//! A small cache that forgets what was used longest ago.

/// At most `N` values by key.
pub struct Recent<K, V, const N: usize> {
    /// The most recently used is last.
    entries: Vec<(K, V)>,
}

impl<K, V, const N: usize> Default for Recent<K, V, N> {
    fn default() -> Self {
        Self { entries: Vec::new() }
    }
}

impl<K: PartialEq, V: Clone, const N: usize> Recent<K, V, N> {
    pub fn get(&mut self, key: &K) -> Option<V> {
        let position = self.entries.iter().rposition(|(other, _)| other == key)?;
        self.entries[position..].rotate_left(1);
        self.entries.last().map(|(_, value)| value.clone())
    }

    pub fn insert(&mut self, key: K, value: V) {
        self.entries.retain(|(other, _)| *other != key);
        if self.entries.len() == N {
            self.entries.remove(0);
        }
        self.entries.push((key, value));
    }

    /// Says whether it dropped any.
    pub fn retain(&mut self, keep: impl Fn(&K) -> bool) -> bool {
        self.entries.extract_if(.., |(key, _)| !keep(key)).count() > 0
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.entries.iter().map(|(_, value)| value)
    }
}
