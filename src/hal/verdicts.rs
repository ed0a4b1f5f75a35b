//! What tuning has found on an adapter, and the file that keeps it.
//!
//! The file has a line for each kernel, with tabs between its region's key, its name, its state and the winning labels.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::DiskCache;
use crate::{Result, Winners};

const FILE: &str = "tuning";
const STATES: [&str; 2] = ["partial", "finished"];

pub struct Verdict {
    /// Whether every candidate was tried.
    pub is_finished: bool,
    pub labels: Vec<String>,
}

/// By the key of a kernel's region, and its name.
#[derive(Default)]
pub struct Verdicts(pub BTreeMap<(u64, String), Verdict>);

impl Verdicts {
    pub fn path(disk: &DiskCache) -> Option<PathBuf> {
        disk.path(FILE)
    }

    /// Those on disk. There are none if the file is missing, damaged or stale.
    pub fn read(disk: &DiskCache) -> Self {
        let text = disk.read(FILE).and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default();
        let parse = |line: &str| {
            let mut fields = line.split('\t');
            let kernel = (u64::from_str_radix(fields.next()?, 16).ok()?, fields.next()?.to_owned());
            Some((
                kernel,
                Verdict { is_finished: fields.next()? == STATES[1], labels: fields.map(str::to_owned).collect() },
            ))
        };
        Self(text.lines().filter_map(parse).collect())
    }

    pub fn write(&self, disk: &DiskCache) -> Result<()> {
        let line = |((key, name), verdict): (&(u64, String), &Verdict)| {
            let head = [format!("{key:016x}"), name.clone(), STATES[usize::from(verdict.is_finished)].to_owned()];
            [&head[..], &verdict.labels].concat().join("\t") + "\n"
        };
        disk.write(FILE, self.0.iter().map(line).collect::<String>().as_bytes())
    }

    pub fn winners(&self) -> Winners {
        let mut winners = Winners::default();
        for (&(key, _), verdict) in self.0.iter().filter(|(_, verdict)| !verdict.labels.is_empty()) {
            winners.set(key, [winners.get(key), &verdict.labels].concat());
        }
        winners
    }
}
