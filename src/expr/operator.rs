//! The six comparisons, and the six signs of arithmetic.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Operator {
    #[serde(rename = "==")]
    Eq,
    #[serde(rename = "!=")]
    Ne,
    #[serde(rename = "<")]
    Lt,
    #[serde(rename = "<=")]
    Le,
    #[serde(rename = ">")]
    Gt,
    #[serde(rename = ">=")]
    Ge,
}

impl Operator {
    pub fn symbol(self) -> &'static str {
        ["==", "!=", "<", "<=", ">", ">="][self as usize]
    }

    /// The operator that holds of the values, other than null, of which this one does not.
    pub fn opposite(self) -> Self {
        [Self::Ne, Self::Eq, Self::Ge, Self::Gt, Self::Le, Self::Lt][self as usize]
    }

    pub fn holds(self, order: Ordering) -> bool {
        match self {
            Self::Eq => order.is_eq(),
            Self::Ne => order.is_ne(),
            Self::Lt => order.is_lt(),
            Self::Le => order.is_le(),
            Self::Gt => order.is_gt(),
            Self::Ge => order.is_ge(),
        }
    }

    /// The operator that picks the same values when a literal's nearest value stands in for it, given
    /// how that compares with the literal. `None` if it asks for equality, which no value then has.
    pub fn through_nearest(self, miss: Ordering) -> Option<Self> {
        use Operator::*;
        Some(match (self, miss) {
            (_, Ordering::Equal) => self,
            (Eq | Ne, _) => return None,
            (Lt | Le, Ordering::Less) => Le,
            (Gt | Ge, Ordering::Less) => Gt,
            (Lt | Le, Ordering::Greater) => Lt,
            (Gt | Ge, Ordering::Greater) => Ge,
        })
    }

    pub fn needs_order(self) -> bool {
        !matches!(self, Self::Eq | Self::Ne)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Sign {
    #[serde(rename = "+")]
    Add,
    #[serde(rename = "-")]
    Subtract,
    #[serde(rename = "*")]
    Multiply,
    #[serde(rename = "/")]
    Divide,
    #[serde(rename = "//")]
    DivideFloor,
    #[serde(rename = "%")]
    Remainder,
}

impl Sign {
    pub fn symbol(self) -> &'static str {
        ["+", "-", "*", "/", "//", "%"][self as usize]
    }

    pub fn is_additive(self) -> bool {
        matches!(self, Self::Add | Self::Subtract)
    }

    pub fn divides(self) -> bool {
        matches!(self, Self::Divide | Self::DivideFloor | Self::Remainder)
    }
}
