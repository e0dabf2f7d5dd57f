//! What a fitted profile says of one workload, and when it should not be believed.

use super::Predictor;
use super::stored::{Fitted, FittedFamily, FittedShape};
use crate::error::{Error, Result};
use crate::model::Estimate;
use crate::op::{Family, Matmul, Shape, Workload};
use crate::units::Seconds;

/// Each size may be in range while their product is not. Up to this factor that does little harm.
const MOST_FLOPS_BEYOND: f64 = 2.0;

/// The same work under the other operator's name: a `gemv` is a `gemm` of one row.
pub(crate) fn stand_in(workload: &Workload) -> Option<Workload> {
    let Shape::Matmul(shape @ Matmul { m: 1, batch: 1, bias: false, .. }) = workload.shape() else {
        return None;
    };
    let other = Shape::Matmul(Matmul { vector: !shape.vector, ..shape });
    Workload::new(other, workload.format(), workload.act()).ok()
}

impl Fitted {
    pub(crate) fn estimate(&self, workload: &Workload) -> Result<Estimate> {
        let spec = &self.datasheet.0;
        let bound = spec.estimate(workload);
        let mut names = [Some(workload.clone()), stand_in(workload)].into_iter().flatten();
        let Some((family, timed)) = names.find_map(|one| Some((self.find(one.family())?, one)))
        else {
            return Ok(bound.with_prediction(None, [self.lacks(workload)]));
        };
        let is_impossible =
            |shape: &&FittedShape| shape.measured_s < spec.least_with_warm_caches(&shape.workload);
        if let Some(FittedShape { workload, measured_s, .. }) =
            family.shapes.iter().find(is_impossible)
        {
            let cause = format!(
                "no prediction: the profile was fitted to impossible times, such as {measured_s} for \
                 `{workload}`; mend the timings, and fit them again"
            );
            return Ok(bound.with_prediction(None, [cause]));
        }
        let time = Predictor::new(spec, family).time(&timed);
        if !time.get().is_normal() {
            return Err(Error::input(format!("the profile's costs overflow for `{workload}`")));
        }
        let renamed = (timed != *workload).then(|| {
            format!("predicted from the timings of {}, as the same product", timed.family())
        });
        let few = (family.shapes.len() < FittedFamily::FEW_SHAPES).then(|| {
            let (family, few) = (family.family, FittedFamily::FEW_SHAPES);
            format!("a rough prediction, as under {few} shapes of {family} were timed")
        });
        // Timings on warm caches can be faster, and a prediction is for data in main memory.
        let time = Seconds::new(time.get().max(bound.bound().get()));
        let warnings = [renamed, outside(family, &timed), few];
        Ok(bound.with_prediction(Some(time), warnings.into_iter().flatten()))
    }

    /// Names the formats that would have had a prediction, since a network's default may be another.
    fn lacks(&self, workload: &Workload) -> String {
        let ops = [Some(workload.op()), stand_in(workload).map(|other| other.op())];
        let families = self.families.iter().map(|one| one.family);
        let near = families.filter(|family| ops.contains(&Some(family.op)));
        let near = Vec::from_iter(near.map(|family| Family::to_string(&family))).join(", ");
        let only = if near.is_empty() { near } else { format!(", only of {near}") };
        format!("the profile has no timings of {}{only}", workload.family())
    }
}

fn outside(family: &FittedFamily, workload: &Workload) -> Option<String> {
    let mut causes = Vec::new();
    for key in workload.coordinates() {
        let Some([least, most]) = family.range.get(key.name) else { continue };
        if !(least..=most).contains(&&key.value) {
            let timed =
                if least == most { format!("only {most}") } else { format!("{least} to {most}") };
            causes.push(format!("`{}` is {}, and the timings have {timed}", key.name, key.value));
        }
    }
    let (flops, most) = (workload.cost().flops(), family.most_flops);
    if causes.is_empty() && flops.get() as f64 > MOST_FLOPS_BEYOND * most.get() as f64 {
        causes.push(format!("it has {flops}, and the largest timed shape has {most}"));
    }
    (!causes.is_empty()).then(|| format!("outside the fitted range: {}", causes.join("; ")))
}
