//! Finds the instruction sets that this processor has, and chooses one.

#[cfg(target_arch = "aarch64")]
use super::neon::Neon;
use super::{Isa, portable::Portable};
#[cfg(target_arch = "x86_64")]
use super::{avx2::Avx2, avx512::Avx512};
use crate::error::{Error, Result};

/// Names an instruction set to use in place of the best, for kernels and probes alike.
const CHOICE_VARIABLE: &str = "ROOFTEST_CPU_ISA";

/// An instruction set that this processor has: each variant holds its token.
#[derive(Debug, Clone, Copy)]
pub(crate) enum InstructionSet {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
    /// Without VNNI an exact dot product is hardly faster in 512 bits, so those are left to AVX2.
    #[cfg(target_arch = "x86_64")]
    Avx512Floats(Avx512, Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512),
    #[cfg(target_arch = "aarch64")]
    Neon(Neon<false>),
    #[cfg(target_arch = "aarch64")]
    NeonDot(Neon<true>),
}

/// A function that is generic over the token.
pub(crate) trait WithIsa {
    type Output;

    fn call<I: Isa>(self, isa: I) -> Self::Output;
}

impl InstructionSet {
    /// From the slowest to the fastest.
    pub fn available() -> Vec<Self> {
        let all = [
            Some(Self::Portable),
            #[cfg(target_arch = "x86_64")]
            Avx2::detect().map(Self::Avx2),
            #[cfg(target_arch = "x86_64")]
            Avx512::detect().zip(Avx2::detect()).map(|(wide, dots)| Self::Avx512Floats(wide, dots)),
            #[cfg(target_arch = "x86_64")]
            Avx512::detect().filter(|isa| isa.has_vnni).map(Self::Avx512),
            #[cfg(target_arch = "aarch64")]
            Neon::detect().map(Self::Neon),
            #[cfg(target_arch = "aarch64")]
            Neon::detect().map(Self::NeonDot),
        ];
        all.into_iter().flatten().collect()
    }

    pub fn from_environment() -> Result<Self> {
        let name = std::env::var_os(CHOICE_VARIABLE).unwrap_or_default();
        Self::named(&name.to_string_lossy()).map_err(|error| error.context(CHOICE_VARIABLE))
    }

    /// An empty name means the best.
    fn named(name: &str) -> Result<Self> {
        let (name, available) = (name.trim(), Self::available());
        let wanted = |set: &&Self| name.is_empty() || set.name().eq_ignore_ascii_case(name);
        available.iter().rfind(wanted).copied().ok_or_else(|| {
            let names: Vec<&str> = available.iter().map(|set| set.name()).collect();
            Error::input(format!("this processor runs {}, but not `{name}`", names.join(", ")))
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Portable => "portable",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "avx2",
            #[cfg(target_arch = "x86_64")]
            Self::Avx512Floats(..) => "avx512-floats",
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "avx512",
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => "neon",
            #[cfg(target_arch = "aarch64")]
            Self::NeonDot(_) => "neon-dot",
        }
    }

    /// The class of device whose floors apply. The two makers' cores reach different shares.
    pub fn class(self) -> String {
        let is_tuned = !matches!(self, Self::Portable);
        format!("cpu-{}{}", self.name(), if is_tuned && is_intel() { "-intel" } else { "" })
    }

    /// The set for kernels and probes that multiply bytes.
    pub fn for_dots(self) -> Self {
        #[cfg(target_arch = "x86_64")]
        if let Self::Avx512Floats(_, dots) = self {
            return Self::Avx2(dots);
        }
        self
    }

    pub fn dispatch<F: WithIsa>(self, function: F) -> F::Output {
        match self {
            Self::Portable => function.call(Portable),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(isa) => function.call(isa),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(isa) | Self::Avx512Floats(isa, _) => function.call(isa),
            #[cfg(target_arch = "aarch64")]
            Self::Neon(isa) => function.call(isa),
            #[cfg(target_arch = "aarch64")]
            Self::NeonDot(isa) => function.call(isa),
        }
    }
}

pub(crate) fn is_intel() -> bool {
    #[cfg(target_arch = "x86_64")]
    return std::arch::x86_64::__cpuid(0).ebx.to_le_bytes() == *b"Genu";
    #[cfg(not(target_arch = "x86_64"))]
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_best_is_chosen_unless_another_is_named() {
        let best = InstructionSet::available().pop().unwrap();
        assert_eq!(InstructionSet::named("").unwrap().name(), best.name());
        assert_eq!(InstructionSet::named(" Portable").unwrap().name(), "portable");
        let message = InstructionSet::named("mmx").unwrap_err().to_string();
        assert!(message.contains("runs portable") && message.contains("not `mmx`"), "{message}");
    }
}
