//! The ledger of sessions, each of which belongs to one key and has a time of its own to fire.

use std::collections::BTreeMap;

use super::alarms::{Alarm, Alarms};
use super::checkpoint::{Stage, Staged};
use super::history::History;
use super::live::Live;
use super::step::Step;
use crate::aggregate::{Accumulators, Transfer};
use crate::column::Selection;
use crate::error::{Error, Result};
use crate::kernel::bins::counting;
use crate::kernel::context::Context;
use crate::kernel::exchange::Exchange;
use crate::kernel::finish::{sessions, spans};
use crate::kernel::groups::{Groups, absorb_all, taken};
use crate::kernel::keys::{KeySet, Keys};

#[derive(Clone, Copy)]
struct Session {
    key: u32,
    start: i64,
    end: i64,
    history: History,
    /// Whether the session has a row that was in no pane.
    is_fresh: bool,
    /// When to look at it next, which may be sooner than it needs. `None` once it is gone.
    alarm: Option<i128>,
}

/// A session's *slot* is its place among the sessions and in each aggregate's accumulators. Slots
/// and keys are not reused; once most are gone, the ledger is made anew.
pub(super) struct Sessions {
    gap: i64,
    keys: KeySet,
    /// The one slice that all the keys have.
    anchor: Option<i64>,
    sessions: Vec<Session>,
    accs: Vec<Box<dyn Accumulators>>,
    /// The sessions that are not gone.
    live: Live,
    alarms: Alarms,
}

impl Sessions {
    pub fn new(cx: &Context, gap: i64) -> Self {
        Self {
            gap,
            keys: KeySet::new(Keys::new(cx.encoder.layout()), 0),
            anchor: None,
            sessions: Vec::new(),
            accs: cx.plan.accumulators(),
            live: Live::default(),
            alarms: Alarms::default(),
        }
    }

    pub fn size(&self) -> usize {
        // A session also has an alarm, and its place among the live ones.
        let sessions = 2 * self.sessions.capacity() * size_of::<Session>();
        self.keys.size() + sessions + self.accs.iter().map(|accs| accs.size()).sum::<usize>()
    }

    /// Whether a session may fire or expire by this time, which recent rows could change.
    pub fn has_alarm_by(&self, time: i128) -> bool {
        self.alarms.has_any_by(time)
    }

    pub fn advance(&mut self, step: &Step<'_>, recent: Option<Exchange>) -> Result<()> {
        let (cx, gap) = (&**step.cx, self.gap);
        let join = |slices| {
            let [mut groups, _] = sessions(cx, slices, gap, None)?;
            let spans = Some(spans(cx, &mut groups)?);
            Ok(Staged { spans, ..Staged::new(Stage::Open, groups) })
        };
        for staged in recent.map_or(Ok(Vec::new()), |recent| step.merged(recent, join))? {
            self.add(cx, staged)?;
        }
        let (fresh, expired) = self.ring(step);
        self.fire(step, fresh)?;
        self.take(cx, &expired, Transfer::Move)?;
        if self.sessions.len() > 2 * self.live.len() {
            let all = self.staged(cx, Transfer::Move)?;
            *self = Self::new(cx, gap);
            all.into_iter().try_for_each(|staged| self.add(cx, staged))?;
        }
        Ok(())
    }

    /// The alarm that a session needs, unless it has one as early.
    fn new_alarm(&mut self, cx: &Context, slot: u32) -> Option<Alarm> {
        let session = &mut self.sessions[slot as usize];
        let time = i128::from(session.end)
            + if session.is_fresh { 0 } else { cx.plan.stream().1.lateness };
        session.alarm.is_none_or(|alarm| time < alarm).then(|| (*session.alarm.insert(time), slot))
    }

    /// Takes out a session that overlaps this one.
    fn remove_overlap(&mut self, with: &Session) -> Option<u32> {
        let overlaps = |&slot: &u32| {
            let old = &self.sessions[slot as usize];
            old.start < with.end && with.start < old.end
        };
        let slot = self.live.candidates(with.key, with.end).find(overlaps)?;
        self.live.remove(with.key, self.sessions[slot as usize].start, slot);
        Some(slot)
    }

    /// Adds some sessions, and joins each with the held ones that it overlaps.
    pub fn add(&mut self, cx: &Context, staged: Staged) -> Result<()> {
        let Staged { stage, mut groups, history, spans } = staged;
        let [firsts, lasts] = spans.expect("sessions have spans");
        if firsts.iter().zip(&lasts).any(|(first, last)| first > last) {
            return Err(Error::state("a session ends before it starts"));
        }
        let Some(&first) = firsts.first() else { return Ok(()) };
        let anchor = *self.anchor.get_or_insert_with(|| cx.plan.stream().0.slice(first));
        let keys = cx.encoder.with_slices(&groups.keys, vec![anchor; firsts.len()])?;
        let keys = self.keys.ids_of_all(&cx.encoder, &keys);
        let (mut to, mut joined, mut alarms) = (Vec::new(), Vec::new(), Vec::new());
        for (group, key) in keys.into_iter().enumerate() {
            let (start, end, is_fresh) =
                (firsts[group], lasts[group] + self.gap, stage != Stage::Fired);
            let mut new =
                Session { key, start, end, history: history[group], is_fresh, alarm: None };
            let mut home = None;
            while let Some(slot) = self.remove_overlap(&new) {
                let old = self.sessions[slot as usize];
                self.sessions[slot as usize].alarm = None;
                (new.start, new.end) = (new.start.min(old.start), new.end.max(old.end));
                let is_same = (new.start, new.end) == (old.start, old.end);
                // A reader who was given a part must be given the whole, to replace it.
                let was_given = new.history.was_given() || old.history.was_given();
                new.history =
                    History::new(if is_same { old.history.panes() } else { 0 }, was_given);
                match home {
                    // Its accumulators went into its last pane.
                    _ if !old.is_fresh && cx.plan.stream().1.discards => {}
                    None => (home, new.alarm) = (Some(slot), old.alarm),
                    Some(home) => joined.push((home, slot)),
                }
            }
            let slot = home.unwrap_or(self.sessions.len() as u32);
            match home {
                Some(slot) => self.sessions[slot as usize] = new,
                None => self.sessions.push(new),
            }
            self.live.insert(key, new.start, slot);
            alarms.extend(self.new_alarm(cx, slot));
            to.push(slot);
        }
        self.alarms.set(alarms);
        let total = self.sessions.len();
        if groups.accs.is_empty() {
            // Sessions that have discarded their rows hold their slots with no accumulators.
            groups.accs = cx.plan.accumulators();
            return absorb_all(&mut self.accs, total, &[], &mut groups.accs, &[], Transfer::Move);
        }
        absorb_all(
            &mut self.accs,
            total,
            &to,
            &mut groups.accs,
            &counting(to.len()),
            Transfer::Move,
        )?;
        self.join(cx, joined)
    }

    /// For each pair in turn, moves the second slot's accumulators into the first's.
    fn join(&mut self, cx: &Context, pairs: Vec<(u32, u32)>) -> Result<()> {
        let mut homes = BTreeMap::new();
        for (home, slot) in pairs.into_iter().rev() {
            homes.insert(slot, homes.get(&home).copied().unwrap_or(home));
        }
        let (from, to): (Vec<_>, Vec<_>) = homes.into_iter().unzip();
        let mut moved = taken(cx, &mut self.accs, &from, Transfer::Move)?;
        absorb_all(
            &mut self.accs,
            self.sessions.len(),
            &to,
            &mut moved,
            &counting(to.len()),
            Transfer::Move,
        )
    }

    /// Finds the sessions that are due and fresh, and the slots that have expired.
    fn ring(&mut self, step: &Step<'_>) -> (Vec<u32>, Vec<u32>) {
        let (firing, now) = (step.cx.plan.stream().1, step.now.time);
        let (mut fresh, mut expired, mut alarms) = (Vec::new(), Vec::new(), Vec::new());
        for (time, slot) in self.alarms.take_by(now) {
            let session = &mut self.sessions[slot as usize];
            if session.alarm.take_if(|alarm| *alarm == time).is_none() {
                continue;
            }
            let fires = session.is_fresh && i128::from(session.end) <= now;
            if fires {
                fresh.push(slot);
                session.is_fresh = false;
            }
            if i128::from(session.end) > step.now.expired_by {
                alarms.extend(self.new_alarm(step.cx, slot));
                continue;
            }
            self.live.remove(session.key, session.start, slot);
            expired.extend((!fires && !firing.discards).then_some(slot));
        }
        self.alarms.set(alarms);
        (fresh, expired)
    }

    fn take(&mut self, cx: &Context, slots: &[u32], transfer: Transfer) -> Result<Groups> {
        let accs = taken(cx, &mut self.accs, slots, transfer)?;
        Ok(Groups { accs, ..self.keys_of(slots) })
    }

    /// Groups with no accumulators.
    fn keys_of(&self, slots: &[u32]) -> Groups {
        let keys: Vec<_> = slots.iter().map(|&slot| self.sessions[slot as usize].key).collect();
        Groups {
            keys: self.keys.keys().take(Selection::Listed(&keys)),
            accs: Vec::new(),
            may_repeat: true,
        }
    }

    fn fire(&mut self, step: &Step<'_>, fresh: Vec<u32>) -> Result<()> {
        let is_needed_again = |slot: &u32| {
            !step.cx.plan.stream().1.discards && self.sessions[*slot as usize].alarm.is_some()
        };
        let (copied, moved): (Vec<_>, Vec<_>) = fresh.into_iter().partition(is_needed_again);
        for (some, transfer) in [(copied, Transfer::Copy), (moved, Transfer::Move)] {
            for slots in some.chunks(step.cx.tuning.output_rows) {
                let groups = self.take(step.cx, slots, transfer)?;
                let sessions = slots.iter().map(|&slot| &self.sessions[slot as usize]);
                let (bounds, mut history): (_, Vec<_>) =
                    sessions.map(|session| ((session.start, session.end), session.history)).unzip();
                step.fire(groups, bounds, &mut history)?;
                for (&slot, history) in slots.iter().zip(history) {
                    self.sessions[slot as usize].history = history;
                }
            }
        }
        Ok(())
    }

    /// The sessions that are not gone.
    pub fn staged(&mut self, cx: &Context, transfer: Transfer) -> Result<Vec<Staged>> {
        let (fresh, fired) =
            self.live.slots().partition(|&slot| self.sessions[slot as usize].is_fresh);
        let staged = |(stage, slots): (Stage, Vec<u32>)| {
            let is_blank = stage == Stage::Fired && cx.plan.stream().1.discards;
            let groups =
                if is_blank { self.keys_of(&slots) } else { self.take(cx, &slots, transfer)? };
            let each = |read: &dyn Fn(&Session) -> i64| {
                Vec::from_iter(slots.iter().map(|&slot| read(&self.sessions[slot as usize])))
            };
            let spans =
                Some([each(&|session| session.start), each(&|session| session.end - self.gap)]);
            let history = slots.iter().map(|&slot| self.sessions[slot as usize].history).collect();
            Ok(Staged { stage, groups, history, spans })
        };
        [(Stage::Open, fresh), (Stage::Fired, fired)].into_iter().map(staged).collect()
    }
}
