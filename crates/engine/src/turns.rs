//! The live turns that this node has to do with: those it drives, and those it only follows.

use crate::SessionName;
use crate::commit::Writer;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use tokio::sync::Notify;
use turnkeep_hub::Feed;
use turnkeep_log::{Epoch, SessionId, TurnId};

#[derive(Default)]
pub struct Turns {
    /// One lock for both maps, so that a feed never falls between a driver and the follower.
    maps: Mutex<Maps>,
    /// Wakes the follower.
    pub look_again: Notify,
    /// Wakes the sweeper.
    pub sweep_again: Notify,
}

#[derive(Default)]
struct Maps {
    driven: BTreeMap<SessionId, Arc<Writer>>,
    followed: BTreeMap<TurnId, (SessionName, Weak<Feed>)>,
}

impl Maps {
    fn drives(&self, turn: TurnId) -> bool {
        self.driven.get(&turn.session).is_some_and(|writer| writer.turn == turn)
    }
}

impl Turns {
    /// Keeps one open writer for each session, the one with the later epoch.
    pub fn add_driver(&self, writer: &Arc<Writer>) {
        let mut maps = self.maps.lock();
        let slot = maps.driven.entry(writer.turn.session).or_insert_with(|| writer.clone());
        if slot.epoch < writer.epoch {
            std::mem::replace(slot, writer.clone()).lose();
        } else if slot.epoch > writer.epoch {
            writer.lose();
        }
    }

    pub fn remove_driver(&self, writer: &Arc<Writer>) {
        let session = writer.turn.session;
        let mut maps = self.maps.lock();
        if maps.driven.get(&session).is_some_and(|present| Arc::ptr_eq(present, writer)) {
            maps.driven.remove(&session);
        }
        drop(maps);
        self.follow(&writer.name, &writer.feed);
    }

    pub fn drivers(&self) -> Vec<Arc<Writer>> {
        self.maps.lock().driven.values().cloned().collect()
    }

    pub fn driver(&self, session: SessionId) -> Option<Arc<Writer>> {
        self.maps.lock().driven.get(&session).cloned()
    }

    /// Whether a driver here keeps this turn's feed up to date.
    pub fn feeds(&self, turn: TurnId) -> bool {
        self.driver(turn.session).is_some_and(|writer| writer.turn == turn && writer.is_writing())
    }

    /// Stops the session's driver here if the store has moved past it.
    pub fn observe(&self, session: SessionId, epoch: Epoch) {
        if let Some(writer) = self.driver(session).filter(|writer| writer.epoch < epoch) {
            writer.lose();
        }
    }

    /// Has the feed kept up from the store, unless it is sealed or is driven here.
    pub fn follow(&self, name: &SessionName, feed: &Arc<Feed>) {
        if feed.inspect(|timeline| timeline.is_sealed()) {
            return;
        }
        let mut maps = self.maps.lock();
        if !maps.drives(feed.turn()) {
            maps.followed.insert(feed.turn(), (name.clone(), Arc::downgrade(feed)));
            self.look_again.notify_one();
        }
    }

    pub fn follows(&self, session: SessionId) -> bool {
        let turns = TurnId { session, number: 0 }..=TurnId { session, number: u32::MAX };
        self.maps.lock().followed.range(turns).next().is_some()
    }

    /// The feeds that still need following.
    pub fn followed(&self) -> Vec<(SessionName, Arc<Feed>)> {
        let mut maps = self.maps.lock();
        let mut all = Vec::new();
        for (turn, (name, weak)) in std::mem::take(&mut maps.followed) {
            let open = weak.upgrade().filter(|feed| !feed.inspect(|timeline| timeline.is_sealed()));
            if let Some(feed) = open.filter(|_| !maps.drives(turn)) {
                maps.followed.insert(turn, (name.clone(), weak));
                all.push((name, feed));
            }
        }
        all
    }
}
