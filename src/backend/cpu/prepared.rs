//! A job that is ready to be timed: one program, or those of a network's step in their order.

use super::indices::IndexCopies;
use super::pools::Pools;
use super::program::{CpuProgram, Needs, Operands};
use super::stopwatch::{self, Glances};
use super::workers::Workers;
use crate::error::Result;
use crate::timing::Sample;

pub(crate) struct Prepared {
    programs: Vec<(Box<dyn CpuProgram>, Needs, IndexCopies)>,
    order: Vec<usize>,
    /// What the pool of inputs must hold, besides the operands of any one call.
    stored_bytes: usize,
}

impl Prepared {
    pub fn one(program: Box<dyn CpuProgram>) -> Self {
        Self::step(vec![program], vec![0], 0)
    }

    pub fn step(
        programs: Vec<Box<dyn CpuProgram>>,
        order: Vec<usize>,
        stored_bytes: usize,
    ) -> Self {
        let ready = |program: Box<dyn CpuProgram>| {
            let needs = program.needs();
            (program, needs, IndexCopies::default())
        };
        Self { programs: programs.into_iter().map(ready).collect(), order, stored_bytes }
    }

    /// What the pools must be grown for.
    pub fn needs(&self) -> impl Iterator<Item = Needs> {
        let stored = Needs { input_bytes: [self.stored_bytes, 0, 0, 0], ..Needs::default() };
        self.programs.iter().map(|(_, needs, _)| needs.clone()).chain([stored])
    }

    pub fn index_bytes(&self) -> u128 {
        self.programs.iter().map(|(program, ..)| IndexCopies::least_bytes(&**program)).sum()
    }

    /// # Safety
    /// The pools were grown for [`Prepared::needs`], and the programs were made for these workers.
    pub unsafe fn sample(
        &mut self,
        calls: u32,
        pools: &mut Pools,
        workers: &mut Workers,
    ) -> Result<Sample> {
        for (program, _, copies) in &mut self.programs {
            copies.grow_for(&**program, calls)?;
        }
        pools.move_scratch();
        let mut turns = (0..calls as usize).cycle();
        let mut call = |on: &mut Workers, mut glances: Option<&mut Glances>| {
            let turn = turns.next().unwrap_or(0);
            for (program, needs, copies) in self.order.iter().map(|index| &self.programs[*index]) {
                let operands = Operands { indices: copies.of_call(turn), ..pools.take(needs) };
                // SAFETY: the copies were just grown, and the caller vouches for the rest.
                unsafe { program.call(&operands, on) };
                if let Some(glances) = glances.as_mut().filter(|_| self.order.len() > 1) {
                    glances.take_if_due(on);
                }
            }
        };
        if self.programs.iter().any(|(program, ..)| program.is_timed_warm()) {
            call(workers, None);
        }
        let call = |on: &mut Workers, glances: &mut Glances| call(on, Some(glances));
        let Some(team) = self.programs[0].0.team() else {
            return Ok(stopwatch::sample(workers, None, calls, call));
        };
        workers.set_spinning(false);
        let sample = team.while_awake(|| stopwatch::sample(workers, Some(team), calls, call));
        workers.set_spinning(true);
        Ok(sample)
    }
}
