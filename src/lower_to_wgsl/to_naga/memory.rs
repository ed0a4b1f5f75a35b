//! Loads and stores: from an element's index to pieces, cells, words and bits.

use std::rc::Rc;

use naga::{AtomicFunction, BinaryOperator as Binary, Scalar, ScalarKind, Statement, SwitchCase, SwitchValue};

use super::cells::{Cell, Transfer, lane_count};
use super::emitter::Expr;
use super::registers::Register;
use super::{Lanes, Translator};
use crate::Result;

/// A memref, as the shader declares it.
pub struct Array {
    pub cell: Cell,
    /// The size of each axis.
    pub sizes: Lanes,
    /// A pointer to each of the arrays that hold it, in order.
    pub pieces: Lanes,
    /// Which piece the only array is, if it is paged.
    pub page: Option<Expr>,
}

impl Translator<'_> {
    pub(super) fn array(&self, memref: crate::ir::Value) -> Result<Rc<Array>> {
        self.arrays.get(&memref).cloned().ok_or_else(|| {
            self.limit("a kernel must name the memref that it accesses, and cannot choose it while it runs")
        })
    }

    pub(super) fn transfer(&mut self, transfer: &Transfer<'_>) -> Result<()> {
        let array = self.array(transfer.memref)?;
        let ty = self.module.ty(transfer.value);
        if ty.rank() > 1 {
            return Err(self.limit("a kernel loads and stores only vectors of one axis; do it a row at a time"));
        }
        let (element, grain) = (ty.element(), transfer.grain);
        let (width, per_grain) = (element.storage_bits(), grain / element.storage_bits());
        let mut first = self.code.word(0);
        for (axis, (&index, &size)) in transfer.index.iter().zip(&array.sizes).enumerate() {
            let outer = if axis == 0 { first } else { self.code.binary(Binary::Multiply, first, size) };
            first = self.code.binary(Binary::Add, outer, self.single(index)?);
        }

        let mut lanes = if transfer.is_store { self.lanes(transfer.value)?.clone() } else { Lanes::new() };
        if array.cell == Cell::Half {
            let loaded =
                self.transfer_halves(array.pieces[0], first, lane_count(ty), transfer.is_store.then_some(lanes));
            self.values.extend((!transfer.is_store).then_some((transfer.value, loaded)));
            return Ok(());
        }
        for start in (0..lane_count(ty)).step_by(per_grain as usize) {
            let position = self.code.offset_index(first, start);
            if transfer.is_store {
                let words = self.pack(element, &lanes[start as usize..][..per_grain as usize])?;
                match grain {
                    _ if transfer.raises => self.update(&array, position, &[(AtomicFunction::Max, words[0])]),
                    32.. => self.store_cells(&array, position, width, &words),
                    _ => self.store_bits(&array, position, width, grain, words[0]),
                }
            } else {
                let words = match grain / 32 {
                    0 => self.load_bits(&array, position, width),
                    count if count < array.cell.words() => self.load_within_cell(&array, position, width, count),
                    count => self.load_cells(&array, position, width, count),
                };
                lanes.extend(self.unpack(element, &words, per_grain)?);
            }
        }
        if !transfer.is_store {
            self.values.insert(transfer.value, lanes);
        }
        Ok(())
    }

    /// Turns a position in units of `from` bits into one in units of `to` bits, rounding down.
    fn rescale(&mut self, position: Expr, from: u32, to: u32) -> Expr {
        match from > to {
            true => self.code.with_word(Binary::Multiply, position, from / to),
            false => self.code.shift_index(position, (to / from).ilog2()),
        }
    }

    /// How far into its word, in bits, an element of `width` bits lies.
    fn shift_in_word(&mut self, position: Expr, width: u32) -> Expr {
        let within = self.code.with_word(Binary::And, position, 32 / width - 1);
        self.code.with_word(Binary::Multiply, within, width)
    }

    /// Runs `access` on the piece that holds cell `at`, with the cell's index in that piece. Gives the words that it does.
    fn in_piece(&mut self, array: &Array, at: Expr, access: impl Fn(&mut Self, Expr, Expr) -> Lanes) -> Lanes {
        if let (&[only], None) = (&array.pieces[..], array.page) {
            return access(self, only, at);
        }
        let cells = (self.target.binding_bytes / u64::from(4 * array.cell.words())).ilog2();
        let selector = self.code.with_word(Binary::ShiftRight, at, cells);
        let within = self.low_bits(at, cells);
        if let Some(page) = array.page {
            let (condition, outer) = (self.code.binary(Binary::Equal, selector, page), self.code.enter());
            access(self, array.pieces[0], within);
            let accept = self.code.leave(outer);
            self.code.push(Statement::If { condition, accept, reject: naga::Block::new() });
            return Lanes::new();
        }
        let (mut variables, mut cases) = (Lanes::new(), Vec::new());
        for (number, &piece) in (0..).zip(&array.pieces) {
            let outer = self.code.enter();
            let words = access(self, piece, within);
            variables.resize_with(words.len(), || self.code.variable("loaded", Register::Word.ty()));
            variables.iter().zip(words).for_each(|(&variable, word)| self.code.store(variable, word));
            let is_last = number as usize + 1 == array.pieces.len();
            let value = if is_last { SwitchValue::Default } else { SwitchValue::U32(number) };
            cases.push(SwitchCase { value, body: self.code.leave(outer), fall_through: false });
        }
        self.code.push(Statement::Switch { selector, cases });
        variables.into_iter().map(|variable| self.code.load(variable)).collect()
    }

    /// Loads `count` words that are whole cells.
    fn load_cells(&mut self, array: &Array, position: Expr, width: u32, count: u32) -> Lanes {
        let cell = array.cell;
        let first = self.rescale(position, width, 32 * cell.words());
        self.in_piece(array, first, |this, piece, first| {
            let mut words = Lanes::new();
            for offset in 0..count / cell.words() {
                let at = this.code.offset_index(first, offset);
                let pointer = this.code.element(piece, at);
                let value = this.code.load(pointer);
                words.extend((0..cell.words()).map(|word| this.word_of_cell(cell, value, word)));
            }
            words
        })
    }

    fn word_of_cell(&mut self, cell: Cell, value: Expr, word: u32) -> Expr {
        match cell {
            Cell::Atomic | Cell::Half => value,
            Cell::Word(scalar) => self.code.bitcast(value, scalar.kind, ScalarKind::Uint),
            Cell::Vector(_, scalar) => {
                let component = self.code.member(value, word);
                self.code.bitcast(component, scalar.kind, ScalarKind::Uint)
            }
            Cell::Wide => {
                let lowered = self.code.with_word(Binary::ShiftRight, value, 32 * word);
                self.code.convert(lowered, Scalar::U32)
            }
        }
    }

    /// Loads `count` words that are only a part of a cell.
    fn load_within_cell(&mut self, array: &Array, position: Expr, width: u32, count: u32) -> Lanes {
        let cell = array.cell;
        let at = self.rescale(position, width, 32 * cell.words());
        let word = self.rescale(position, width, 32);
        let first = self.code.with_word(Binary::And, word, cell.words() - 1);
        self.in_piece(array, at, |this, piece, at| {
            let pointer = this.code.element(piece, at);
            let load_word = |offset| {
                let word = this.code.offset_index(first, offset);
                if let Cell::Vector(_, scalar) = cell {
                    // WGSL rejects a constant index that is out of range, even where a false promise made it so.
                    let word = if offset == 0 { word } else { this.low_bits(word, 2) };
                    let component = this.code.element(pointer, word);
                    let value = this.code.load(component);
                    return this.code.bitcast(value, scalar.kind, ScalarKind::Uint);
                }
                let (value, shift) = (this.code.load(pointer), this.code.with_word(Binary::Multiply, word, 32));
                let lowered = this.code.binary(Binary::ShiftRight, value, shift);
                this.code.convert(lowered, Scalar::U32)
            };
            (0..count).map(load_word).collect()
        })
    }

    /// Loads the word that holds a narrow element, and shifts that to the bottom.
    fn load_bits(&mut self, array: &Array, position: Expr, width: u32) -> Lanes {
        let mut words = match array.cell.words() {
            1 => self.load_cells(array, position, width, 1),
            _ => self.load_within_cell(array, position, width, 1),
        };
        let shift = self.shift_in_word(position, width);
        words[0] = self.code.binary(Binary::ShiftRight, words[0], shift);
        words
    }

    /// Stores words that are whole cells.
    fn store_cells(&mut self, array: &Array, position: Expr, width: u32, words: &[Expr]) {
        let cell = array.cell;
        let first = self.rescale(position, width, 32 * cell.words());
        let values: Lanes = words.chunks(cell.words() as usize).map(|words| self.cell_of_words(cell, words)).collect();
        self.in_piece(array, first, |this, piece, first| {
            for (offset, &value) in (0..).zip(&values) {
                let at = this.code.offset_index(first, offset);
                let pointer = this.code.element(piece, at);
                this.code.store(pointer, value);
            }
            Lanes::new()
        });
    }

    fn cell_of_words(&mut self, cell: Cell, words: &[Expr]) -> Expr {
        match cell {
            Cell::Atomic | Cell::Half => words[0],
            Cell::Word(scalar) => self.word_as(scalar, words[0]),
            Cell::Vector(_, scalar) => {
                let components: Lanes = words.iter().map(|&word| self.word_as(scalar, word)).collect();
                self.code.compose(cell.ty(), &components)
            }
            Cell::Wide => {
                let [low, high] = [words[0], words[1]].map(|word| self.code.convert(word, Scalar::U64));
                let high = self.code.with_word(Binary::ShiftLeft, high, 32);
                self.code.binary(Binary::InclusiveOr, low, high)
            }
        }
    }

    fn word_as(&mut self, scalar: Scalar, word: Expr) -> Expr {
        self.code.bitcast(word, ScalarKind::Uint, scalar.kind)
    }

    /// Stores the lowest `count` bits of a word, atomically, since other invocations may own the rest of their word.
    fn store_bits(&mut self, array: &Array, position: Expr, width: u32, count: u32, bits: Expr) {
        let at = self.rescale(position, width, 32);
        let (shift, ones) = (self.shift_in_word(position, width), self.code.word((1 << count) - 1));
        let mask = self.code.binary(Binary::ShiftLeft, ones, shift);
        let kept = self.code.unary(naga::UnaryOperator::BitwiseNot, mask);
        let placed = self.code.binary(Binary::ShiftLeft, bits, shift);
        self.update(array, at, &[(AtomicFunction::And, kept), (AtomicFunction::InclusiveOr, placed)]);
    }

    /// Applies atomic functions, each with its operand, to the word `at`.
    fn update(&mut self, array: &Array, at: Expr, steps: &[(AtomicFunction, Expr)]) {
        self.in_piece(array, at, |this, piece, at| {
            let pointer = this.code.element(piece, at);
            for &(fun, value) in steps {
                this.code.push(Statement::Atomic { pointer, fun, value, result: None });
            }
            Lanes::new()
        });
    }
}
