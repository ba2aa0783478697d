//! Editing or regenerating a message, which supersedes its turn and all later ones.

use super::chat::Submission;
use crate::node::Node;
use crate::session::{RowKey, Session, TurnRow};
use crate::{Code, Error, PastTurn, TurnId};
use turnkeep_log::record::Superseded;

impl Node {
    /// What the request supersedes: nothing, unless it replaces a message that the session has.
    pub(super) async fn superseded_by(
        &self,
        session: &Session,
        request: &Submission,
    ) -> Result<Option<Superseded>, Error> {
        let Some(id) = request.message_id.as_ref().filter(|_| request.replaces) else {
            return Ok(None);
        };
        let sent = self.row::<TurnRow>(session.id, RowKey::Message(id)).await?.map(|row| row.turn);
        let first = sent.or(TurnId::parse(id, session.id).map(|turn| turn.number));
        let Some(first) = first.filter(|first| (1..=session.turn).contains(first)) else {
            return Ok(None);
        };

        let mut all = Superseded { first_turn: first, effects: Vec::new() };
        for (id, records) in self.logs(session.id, first..=session.turn).await? {
            let turn = PastTurn::fold(id, records);
            // What a superseded turn had superseded stays so. The effects after `first` are met anyway.
            match turn.superseded.filter(|earlier| earlier.first_turn < first) {
                Some(earlier) if id.number == first => all = earlier,
                Some(_) => {
                    let why = "an earlier message has been edited since; load the history again";
                    return Err(Error::new(Code::Aborted, why));
                }
                None => {}
            }
            all.effects.extend(turn.effects);
        }
        Ok(Some(all))
    }
}
