//! Which blocks of a region every path to another block must pass through.

use rustc_hash::FxHashMap;

use super::{Block, Module, Region};

impl Module {
    /// The blocks that the terminator of `block` may jump to.
    pub fn successors(&self, block: Block) -> impl DoubleEndedIterator<Item = Block> + '_ {
        self[block].last.into_iter().flat_map(|terminator| self[terminator].kind.successors())
    }

    /// The blocks of `region` that control can reach, each before those that it jumps to, loops apart.
    pub fn reachable_blocks(&self, region: Region) -> Vec<Block> {
        let blocks = &self[region].blocks;
        if blocks.len() <= 1 {
            return blocks.to_vec();
        }
        let mut seen: FxHashMap<Block, bool> = blocks.iter().map(|&block| (block, block == blocks[0])).collect();
        let (mut finished, mut path) = (Vec::new(), vec![blocks[0]]);
        while let Some(&block) = path.last() {
            match self.successors(block).rfind(|next| seen.get(next) == Some(&false)) {
                Some(next) => {
                    seen.insert(next, true);
                    path.push(next);
                }
                None => finished.extend(path.pop()),
            }
        }
        finished.reverse();
        finished
    }

    /// The reachable blocks of `region` in a preorder of their dominator tree, each with its depth in that.
    ///
    /// So a block's dominators are, for each lesser depth, the last block before it of that depth.
    pub fn dominator_order(&self, region: Region) -> Vec<(Block, usize)> {
        let blocks = self.reachable_blocks(region);
        if blocks.len() <= 1 {
            return blocks.into_iter().map(|block| (block, 0)).collect();
        }
        let number: FxHashMap<Block, usize> = blocks.iter().copied().zip(0..).collect();
        let mut predecessors = vec![Vec::new(); blocks.len()];
        for (from, &block) in blocks.iter().enumerate() {
            self.successors(block).filter_map(|next| number.get(&next)).for_each(|&to| predecessors[to].push(from));
        }
        let mut children = vec![Vec::new(); blocks.len()];
        for (child, parent) in immediate_dominators(&predecessors).into_iter().enumerate().skip(1).rev() {
            children[parent].push(child);
        }
        let (mut order, mut pending) = (Vec::new(), vec![(0, 0)]);
        while let Some((node, depth)) = pending.pop() {
            order.push((blocks[node], depth));
            pending.extend(children[node].iter().map(|&child| (child, depth + 1)));
        }
        order
    }
}

/// The iteration of Cooper, Harvey and Kennedy, on nodes that are numbered in reverse postorder.
fn immediate_dominators(predecessors: &[Vec<usize>]) -> Vec<usize> {
    const UNKNOWN: usize = usize::MAX;
    let mut parent = vec![UNKNOWN; predecessors.len()];
    parent[0] = 0;
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for node in 1..parent.len() {
            // Latest first, so that a block that many in a chain jump to climbs that chain only once.
            let known = predecessors[node].iter().rev().copied().filter(|&from| parent[from] != UNKNOWN);
            let common = known.reduce(|mut a, mut b| {
                while a != b {
                    if a > b { a = parent[a] } else { b = parent[b] }
                }
                a
            });
            let common = common.unwrap_or(UNKNOWN);
            changed |= std::mem::replace(&mut parent[node], common) != common;
        }
    }
    parent
}
