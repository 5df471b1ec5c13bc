//! Numbers the names of operands.

use rustc_hash::FxHashMap;

use crate::compile::diagnostic::Outcome;
use crate::compile::expand::Env;
use crate::compile::limits::MAX_ENTRIES;
use crate::{PortId, Table, Text};

pub struct Ports {
    names: Vec<Text>,
    ids: FxHashMap<String, PortId>,
}

impl Default for Ports {
    fn default() -> Self {
        Self {
            names: vec!["".into(), "guard".into()],
            ids: [("guard".to_owned(), PortId::GUARD)].into_iter().collect(),
        }
    }
}

impl Ports {
    pub fn id(&mut self, env: &Env<'_, '_>, name: Option<&str>) -> Outcome<PortId> {
        let Some(name) = name else { return Ok(PortId::DEFAULT) };
        if let Some(&id) = self.ids.get(name) {
            return Ok(id);
        }
        if self.names.len() == MAX_ENTRIES {
            return Err(env.scope.too_many("operand names", env.draft.mnemonic.span));
        }
        let id = PortId(self.names.len() as u16);
        self.ids.insert(name.to_owned(), id);
        self.names.push(name.to_owned().into());
        Ok(id)
    }

    pub fn finish(self) -> Table<Text> {
        self.names.into()
    }
}
