//! The interpreter of the flat program. It never touches the device: it gathers commands into a [`Segment`].

mod dispatch;
mod instructions;
mod memory;
mod segment;
mod slots;
mod tensors;

use std::sync::Arc;

use bytes::Bytes;
use smallvec::SmallVec;

pub use segment::{Address, Command, Launch, Segment, Store};
pub use slots::Slots;
pub use tensors::Output;

use self::memory::Memory;
use super::program::{Edge, Program};
use crate::ir::Location;
use crate::options::Import;
use crate::{Error, Result, Tensor};

/// The most calls that may be under way at once.
const DEEPEST_CALL: usize = 100_000;

/// A segment ends after this many commands, so that a long loop takes bounded memory.
const LONGEST_SEGMENT: usize = 1 << 14;

/// Or after this many instructions, so that a loop with no commands can be stepped and cancelled too.
const MOST_INSTRUCTIONS: usize = 1 << 20;

/// As much of an input as decides which commands a run makes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Argument {
    /// Only kernels read it.
    Shape(Vec<usize>),
    /// The host or the compiler reads it.
    Value(Tensor),
}

impl Argument {
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Shape(shape) => shape,
            Self::Value(tensor) => tensor.shape(),
        }
    }
}

/// Why a run did not finish.
#[derive(Debug)]
pub enum Stop {
    /// The program does not cover these sizes, though one that is compiled for them might.
    Unfit(Error),
    /// Any other reason.
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Stop> for Error {
    fn from(stop: Stop) -> Self {
        let (Stop::Unfit(error) | Stop::Failed(error)) = stop;
        error
    }
}

/// What an instruction did wrong, before its location is known.
enum Fault {
    Run(String),
    Limit(String),
    Stop(Stop),
}

impl From<String> for Fault {
    fn from(reason: String) -> Self {
        Self::Run(reason)
    }
}

impl Fault {
    fn at(self, location: &Location) -> Stop {
        match self {
            Self::Run(reason) => Stop::Failed(Error::Run(format!("{location}: {reason}"))),
            Self::Limit(reason) => Stop::Failed(location.limit(reason)),
            Self::Stop(stop) => stop,
        }
    }
}

/// The contents of some registers.
type Words = SmallVec<u64, 8>;

/// What comes after an instruction.
enum Flow<'p> {
    /// The next one, with these results.
    Next(Words),
    /// The next one, once the segment's reads have arrived.
    Fence,
    /// The same one again, once they have.
    Retry,
    Jump(&'p Edge),
    Call(usize, Words),
    Return,
}

struct Frame {
    routine: usize,
    /// The instruction that is running.
    position: usize,
    registers: Vec<u64>,
}

/// A run in progress.
pub struct Interpreter {
    program: Arc<Program>,
    imports: Arc<[Import]>,
    binding_bytes: u64,
    frame: Frame,
    callers: Vec<Frame>,
    memory: Memory,
    /// Whether all that it has done follows from the arguments, so that another run would do the same.
    is_repeatable: bool,
}

impl Interpreter {
    /// Starts at `@main`. The first segment says where the inputs go.
    pub fn new(
        program: Arc<Program>,
        arguments: &[Argument],
        imports: Arc<[Import]>,
        binding_bytes: u64,
    ) -> Result<Self, Stop> {
        let mut memory = Memory::new(&program);
        let receive = |(port, argument): (&crate::ir::Port, _)| memory.receive(&port.ty, argument);
        let words = program.signature().arguments.iter().zip(arguments).map(receive).collect::<Result<_, _>>();
        let frame = enter(&program, program.main.0, words.map_err(|fault| fault.at(&Location::Unknown))?);
        Ok(Self { program, imports, binding_bytes, frame, callers: Vec::new(), memory, is_repeatable: true })
    }

    /// Makes each buffer that is allocated from now on start as garbage.
    pub fn fill_with_garbage(&mut self) {
        self.memory.garbage = true;
    }

    pub fn program(&self) -> &Arc<Program> {
        &self.program
    }

    pub fn is_repeatable(&self) -> bool {
        self.is_repeatable
    }

    pub fn slots(&mut self) -> &mut Slots {
        &mut self.memory.slots
    }

    /// Takes the bytes that the last segment read.
    pub fn resume(&mut self, data: Vec<Bytes>) {
        self.is_repeatable = false;
        self.memory.arrive(data);
    }

    /// Runs until the program ends or must wait for the device.
    pub fn next_segment(&mut self) -> Result<Segment, Stop> {
        let program = self.program.clone();
        for _ in 0..MOST_INSTRUCTIONS {
            if self.memory.segment.commands.len() >= LONGEST_SEGMENT {
                break;
            }
            let instruction = &program.routines[self.frame.routine].code[self.frame.position];
            let operands: Words = instruction.operands.iter().map(|&register| self.frame.get(register)).collect();
            let located = |fault: Fault| fault.at(&instruction.location);
            match self.execute(instruction, &operands).map_err(located)? {
                Flow::Next(results) => self.frame.complete(&program, &results),
                Flow::Fence => {
                    self.frame.complete(&program, &[]);
                    break;
                }
                Flow::Retry => break,
                Flow::Jump(edge) => {
                    let passed: Words = edge.moves.iter().map(|&(_, from)| self.frame.get(from)).collect();
                    edge.moves.iter().zip(passed).for_each(|(&(to, _), word)| self.frame.registers[to as usize] = word);
                    self.frame.position = edge.target;
                }
                Flow::Call(..) if self.callers.len() == DEEPEST_CALL => {
                    return Err(located(Fault::Limit(format!("calls are nested more than {DEEPEST_CALL} deep"))));
                }
                Flow::Call(routine, arguments) => {
                    self.callers.push(std::mem::replace(&mut self.frame, enter(&program, routine, arguments)));
                }
                Flow::Return => match self.callers.pop() {
                    Some(caller) => {
                        self.frame = caller;
                        self.frame.complete(&program, &operands);
                    }
                    None if self.memory.is_waiting() => break,
                    None => {
                        self.memory.hand_out(&program.signature().results, &operands).map_err(located)?;
                        break;
                    }
                },
            }
        }
        Ok(std::mem::take(&mut self.memory.segment))
    }
}

fn enter(program: &Program, routine: usize, arguments: Words) -> Frame {
    let mut registers = arguments.into_vec();
    registers.resize(program.routines[routine].registers, 0);
    Frame { routine, position: 0, registers }
}

impl Frame {
    fn get(&self, register: u32) -> u64 {
        self.registers[register as usize]
    }

    /// Gives the running instruction its results, and goes on to the next.
    fn complete(&mut self, program: &Program, results: &[u64]) {
        let instruction = &program.routines[self.routine].code[self.position];
        instruction.results.iter().zip(results).for_each(|(&register, &word)| self.registers[register as usize] = word);
        self.position += 1;
    }
}
