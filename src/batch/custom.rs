//! An aggregate that runs a combiner of the user's, and what tells its state from another's.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::SystemTime;

use arrow::datatypes::{DataType, Field};
use serde::{Deserialize, Serialize};

use crate::aggregate::{Aggregate, Binder, Operand};
use crate::coder::Element;
use crate::column::{check_convertible, plain_type, quoted, read_as};
use crate::combine::{Coded, CombineFn, Lowering, Shared, lower, type_code};
use crate::error::{Error, Result};

/// Binds a typed combiner to these columns of the input.
type Lower =
    Arc<dyn Fn(&[(usize, &Field)], &mut Lowering<'_>) -> Result<Arc<dyn Aggregate>> + Send + Sync>;

#[derive(Clone)]
pub(super) struct Custom {
    pub identity: Identity,
    pub lower: Lower,
}

/// What a combiner is known by. Two combiners with the same text compute the same.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Identity {
    /// The type's name, which is all that formats 1 and 2 know. A question's record has it as the
    /// function.
    #[serde(skip)]
    pub type_name: String,
    /// The name that the user declared, which overrules the rest.
    pub name: Option<String>,
    code: Option<String>,
    /// A random number, for a combiner whose fields or captures cannot be seen.
    instance: Option<u64>,
    /// The code of saved state that the user gave this combiner for.
    #[serde(skip)]
    stands_for: Option<String>,
}

impl Identity {
    fn of<In, F: CombineFn<In>>(combiner: &F) -> Self {
        let code = combiner.__code();
        let random = || RandomState::new().hash_one((std::process::id(), SystemTime::now()));
        Self {
            type_name: combiner.__describe(),
            name: combiner.state_name(),
            instance: code.is_none().then(random),
            code: code.or_else(|| Some(type_code::<F>())),
            stands_for: None,
        }
    }

    /// The identity that formats 1 and 2 give a combiner.
    pub fn of_type(type_name: String) -> Self {
        Self { type_name, ..Self::default() }
    }

    /// Whether this combiner can go on from state that the other saved.
    pub fn takes(&self, saved: &Self) -> bool {
        match (&saved.name, &saved.code) {
            (Some(_), _) => self.name == saved.name,
            (None, None) => self.type_name == saved.type_name,
            (None, code) => {
                (&self.code, self.instance) == (code, saved.instance) || self.stands_for == *code
            }
        }
    }

    /// This combiner in the place of a saved one, unless it is plainly another.
    fn in_place_of(self, saved: &Self) -> Option<Self> {
        let may_be_same = match (&self.name, &saved.name) {
            (Some(ours), Some(theirs)) => ours == theirs,
            (None, None) => self.type_name == saved.type_name || self.code == saved.code,
            _ => true,
        };
        may_be_same.then(|| Self {
            type_name: saved.type_name.clone(),
            name: self.name.or_else(|| saved.name.clone()),
            stands_for: saved.code.clone(),
            ..self
        })
    }
}

/// This text is part of a question's fingerprint, so it must never change.
impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.name, &self.code, self.instance) {
            (Some(name), ..) => write!(f, "custom {}", quoted(name)),
            (None, Some(code), None) => write!(f, "custom {code}"),
            (None, Some(code), Some(instance)) => write!(f, "custom {code}@{instance:016x}"),
            (None, None, _) => write!(f, "custom {}", self.type_name),
        }
    }
}

/// The advice that a refusal gives where two combiners that look alike may be the cause.
pub(super) const NAMING_ADVICE: &str = "a combiner without a `state_name` is known only by its \
    code, and if it has fields or captures, only as this very aggregate; name it, or give it to \
    `GroupBy::of_saved(…)?.with_combiner(…)`";

impl Custom {
    pub fn of<In: Element, F: CombineFn<In, Out: Element>>(combiner: F) -> Self {
        let (identity, combiner) = (Identity::of(&combiner), Arc::new(combiner));
        let lower: Lower = Arc::new(move |columns, lowering| {
            let coder = lowering.registry.get_coder::<In>()?;
            let output =
                combiner.output_coder(&coder).map_or_else(|| lowering.registry.get_coder(), Ok)?;
            let operand = operand_of(columns, coder.field().data_type(), &mut lowering.binder)?;
            if !coder.field().is_nullable() {
                lowering.binder.require(operand.clone());
            }
            lower(Shared::new(combiner.clone()), Coded::of(operand, coder), output, lowering)
        });
        Self { identity, lower }
    }

    /// Data holds no code, so this can only say what is missing.
    pub fn absent(aggregate: &str, identity: Identity) -> Self {
        let refusal = format!(
            "{aggregate:?} needs the combiner {:?}, which is code and so was not saved; in Rust, give \
             it to `GroupBy::with_combiner`",
            identity.name.as_ref().unwrap_or(&identity.type_name)
        );
        Self { identity, lower: Arc::new(move |_, _| Err(Error::argument(&refusal))) }
    }

    /// Takes the combiner that the user says its state is of.
    pub fn supply<In: Element, F: CombineFn<In, Out: Element>>(
        &mut self,
        combiner: F,
    ) -> Result<()> {
        let Self { identity, lower } = Self::of(combiner);
        let refusal = Error::argument(format!("it is for {}, and not {identity}", self.identity));
        *self = Self { identity: identity.in_place_of(&self.identity).ok_or(refusal)?, lower };
        Ok(())
    }
}

/// The columns as one operand of the type that a coder reads.
fn operand_of(
    columns: &[(usize, &Field)],
    wanted: &DataType,
    binder: &mut Binder,
) -> Result<Operand> {
    let mut converted = |&(index, field): &(usize, &Field), wanted: &DataType| {
        let operand = binder.column(index, field)?;
        check_convertible(field.name(), field.data_type(), wanted)?;
        if operand.data_type() == wanted {
            return Ok(operand);
        }
        let (name, wanted) = (field.name().clone(), wanted.clone());
        Ok(operand.map(wanted.clone(), move |array| read_as(&name, array, &wanted)))
    };
    match (columns, &plain_type(wanted)) {
        ([column], wanted) => converted(column, wanted),
        ([_, ..], DataType::Struct(fields)) if fields.len() == columns.len() => {
            let members = columns
                .iter()
                .zip(fields)
                .map(|(column, field)| converted(column, field.data_type()));
            Ok(Operand::record(members.collect::<Result<_>>()?, fields.clone()))
        }
        _ => Err(Error::argument(format!(
            "the combiner reads {wanted}, which {} columns cannot fill",
            columns.len()
        ))),
    }
}
