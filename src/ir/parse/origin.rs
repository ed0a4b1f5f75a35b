//! Locations.

use super::Parser;
use super::lexer::{Parsed, Token};
use crate::ir::Location;

/// What `loc(..)` says that Gridloom keeps. Any other op is located where it stands in this text.
pub(super) enum Origin<'t> {
    Nodes(Location),
    Alias(&'t str),
    Other,
}

impl<'t> Parser<'t> {
    /// An optional `loc(..)`.
    pub(super) fn origin(&mut self) -> Parsed<Origin<'t>> {
        if !self.eat("loc") {
            return Ok(Origin::Other);
        }
        let open = self.at;
        self.expect("(")?;
        let origin = match self.token {
            Token::Alias => Origin::Alias(self.text),
            _ if self.text == "fused" => self.fused_nodes()?.map_or(Origin::Other, Origin::Nodes),
            _ => self.node()?.map_or(Origin::Other, Origin::Nodes),
        };
        self.seek(open);
        self.skip_group("(", ")").map(|()| origin)
    }

    /// The node that a location names, unless it is of another kind, such as a place in a file.
    fn node(&mut self) -> Parsed<Option<Location>> {
        let name = (self.token == Token::String).then(|| self.string()).transpose()?;
        Ok(name.filter(|_| self.text != ":").map(|name| Location::Node(name.into())))
    }

    /// The same for `fused[..]`, if all its parts are nodes.
    fn fused_nodes(&mut self) -> Parsed<Option<Location>> {
        if !(self.eat("fused") && self.eat("[")) {
            return Ok(None);
        }
        let nodes: Option<_> = self.list(Self::node)?.into_iter().collect();
        Ok(nodes.filter(|_| self.text == "]").map(Location::Fused))
    }
}
