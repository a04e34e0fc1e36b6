//! Takes the groups of some keys out of a store's parts.

use arrow::array::{ArrayRef, NullArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;

use super::folder::{Folder, Part, listed, unless_gone};
use crate::batch::contents::Contents;
use crate::batch::files::Draft;
use crate::batch::group_by::GroupBy;
use crate::batch::question::Question;
use crate::column::{LogicalType, cast_exactly, find};
use crate::error::{Error, Result};
use crate::expr::{Condition, col};
use crate::kernel::{Place, Stored};

/// What came of one part.
enum Outcome {
    Erased(usize),
    /// The part has no key of this name.
    Lacks(String),
    /// Another writer replaced it meanwhile.
    Overtaken,
}

/// A part that fails stops no other, since all that can be erased should be.
pub(super) fn erase(folder: &Folder, own: &Question, keys: &Condition) -> Result<usize> {
    let (mut groups, mut lacking, mut failure) = (0, Vec::new(), None);
    let parts = folder.parts()?;
    // The draft of a writer that was killed has groups too.
    folder.remove_abandoned_drafts();
    for part in &parts {
        let mut attempts = std::iter::repeat_with(|| erase_in(folder, part, own, keys));
        match attempts.find(|outcome| !matches!(outcome, Ok(Outcome::Overtaken))) {
            Some(Ok(Outcome::Erased(count))) => groups += count,
            Some(Ok(Outcome::Lacks(key))) => lacking.push((&part.name, key)),
            other => failure = failure.or(other.and_then(Result::err)),
        }
    }
    let refusal = lacking.first().map(|(_, key)| {
        let rest =
            if lacking.len() < parts.len() { ". The other parts have been erased" } else { "" };
        Error::argument(format!(
            "`erase` picks groups by their keys, and {key:?} is no key of {}; put such parts again \
             without those rows{rest}",
            listed(lacking.iter().map(|(name, _)| *name))
        ))
    });
    failure.or(refusal).map_or(Ok(groups), Err)
}

fn erase_in(folder: &Folder, part: &Part, own: &Question, keys: &Condition) -> Result<Outcome> {
    let Some(state) = part.open(None, |_| true)? else { return Ok(Outcome::Erased(0)) };
    let (place, checksum) = (Place::File(&part.path), state.checksum());
    let named = |error| place.named_in(error);
    let contents = Contents::of(&state.header).map_err(named)?;
    let saved = &contents.question;
    let keys = &match saved.over_keys(&saved.in_columns(&keys.0)) {
        Ok(keys) => Condition(keys),
        Err(_) => {
            let is_key = |name: &&str| saved.over_keys(&saved.in_columns(&col(*name))).is_ok();
            return Ok(Outcome::Lacks(
                keys.columns().find(|name| !is_key(name)).unwrap_or_default().to_owned(),
            ));
        }
    };
    let count = |picked: &[BooleanBuffer]| picked.iter().map(BooleanBuffer::count_set_bits).sum();
    let mut groups = picked(&state, &contents, keys).map_err(named)?;
    if count(&groups) == 0 {
        return Ok(Outcome::Erased(0));
    }
    let (renewed, mut state) = (renewed(&state, part, saved, own)?, state);
    if let Some(renewed) = &renewed {
        state = Place::Verified(renewed.as_bytes()).open(None)?;
        groups = picked(&state, &Contents::of(&state.header)?, keys)?;
    }
    let draft = Draft::of(&part.path, |file| {
        state.write_without(&groups, file, &part.path).map_err(named)
    })?;
    let is_same = || Ok(unless_gone(place.glance())?.is_some_and(|now| now.checksum == checksum));
    Ok(if folder.publish(draft, is_same)? {
        Outcome::Erased(count(&groups))
    } else {
        Outcome::Overtaken
    })
}

/// A part of an old format in today's, which is the only one that is written.
fn renewed(
    state: &Stored<'_>,
    part: &Part,
    saved: &Question,
    own: &Question,
) -> Result<Option<crate::batch::state::State>> {
    let renew = || {
        let mut question = Question { options: own.options.clone(), ..saved.clone() };
        question.adopt_from(own);
        GroupBy { question }.load([&part.path])?.state()
    };
    (state.header.version < 3).then(renew).transpose()
}

fn picked(state: &Stored<'_>, contents: &Contents, keys: &Condition) -> Result<Vec<BooleanBuffer>> {
    let saved = &contents.question;
    let of_keys = Question {
        keys: saved.keys.clone(),
        computed_keys: saved.computed_keys.clone(),
        ..Question::default()
    };
    let mut intake = of_keys.intake(&contents.schema)?;
    contents.show(&mut intake)?;
    // A key that has had only nulls has no type that a condition could be at odds with.
    let typed = |name: &String| {
        let key = saved.key(name);
        let is_blank = key.name().is_some_and(|name| {
            find(&intake.schema, name).is_ok_and(|(place, _)| !intake.seen()[place].has_values)
        });
        Ok((
            name.clone(),
            if is_blank { LogicalType::stored_as(DataType::Null) } else { intake.type_of(&key)? },
        ))
    };
    let intake = intake.with_columns(saved.keys.iter().map(typed).collect::<Result<_>>()?);
    let (types, test) = (intake.types(), intake.compiler().only_picks(keys)?);
    state.picked(&Vec::from_iter(0..types.len()), |columns| {
        let rows = columns.first().map_or(0, |column| column.len());
        test.passing(rows, |place| match &types[place].storage {
            DataType::Null => Ok(std::sync::Arc::new(NullArray::new(rows)) as ArrayRef),
            storage => cast_exactly("", &columns[place], storage).map_err(Error::in_state),
        })
    })
}
