//! A case as one line of text.

use crate::operator::{Operator, slots};
use crate::{Case, Operand, Values};

/// Numbers as upstream prints a shape.
pub fn list(numbers: &[usize]) -> String {
    format!("[{}]", numbers.iter().map(usize::to_string).collect::<Vec<_>>().join(","))
}

impl Case {
    /// The types, shapes and parameters, as `name=value` between commas in the manner of `test-backend-ops`.
    /// Strides appear where they are not the contiguous ones. Any case can be described, valid or not.
    pub fn describe(&self) -> String {
        let operator = Operator::named(&self.op);
        let mut names = slots(operator.map_or("", |operator| operator.sources));
        let mut tensors = vec![(String::new(), self.dst)];
        for (index, source) in self.src.iter().enumerate() {
            let suffix = names.next().map_or_else(|| format!("_{index}"), |slot| format!("_{}", slot.name));
            tensors.extend(source.map(|source| (suffix, source)));
        }

        let summary = operator.and_then(|operator| operator.summary);
        let mut fields = match summary.filter(|_| self.dst.elements() > 0 && self.validate().is_ok()) {
            Some(summary) => vec![summary(self)],
            None => tensors.iter().map(|(x, t)| format!("type{x}={},ne{x}={}", t.dtype, list(&t.ne))).collect(),
        };
        let strided = tensors.iter().filter(|(_, tensor)| !Operand::is_contiguous(tensor));
        fields.extend(strided.map(|(x, tensor)| format!("nb{x}={}", list(&tensor.nb))));

        let mut params = slots(operator.map_or("", |operator| operator.params));
        for (index, &value) in self.params.iter().enumerate() {
            fields.extend(match params.next() {
                None => (value != 0).then(|| format!("param{index}={value}")),
                Some(slot) if slot.name == "_" || (slot.optional && value == 0) => None,
                Some(slot) if slot.kind == "f" => Some(format!("{}={:?}", slot.name, self.float(index) as f32)),
                Some(slot) => Some(format!("{}={value}", slot.name)),
            });
        }
        fields.extend(self.in_place.then(|| "inplace=1".to_owned()));
        fields.extend((self.values != Values::Typical).then(|| format!("values={}", self.values.name())));
        fields.join(",")
    }
}
