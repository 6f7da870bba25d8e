//! The arguments of each command, as `COMMAND DOCS` shows them and `redis-cli` hints them.

use cellgate_core::algorithms::{Algorithm, Shape};
use std::ffi::CStr;

#[derive(Clone, Copy)]
pub enum ArgumentKind {
    Key,
    Text,
    Integer,
    Number,
    Keyword,
    OneOf(&'static [Argument]),
    Block(&'static [Argument]),
}
use ArgumentKind::{Block, Integer, Key, Keyword, Number, OneOf, Text};

#[derive(Clone, Copy)]
pub struct Argument {
    pub name: &'static CStr,
    pub kind: ArgumentKind,
    /// The word that is typed first.
    pub keyword: Option<&'static CStr>,
    pub optional: bool,
    pub repeated: bool,
}

impl Argument {
    const fn optional(self) -> Argument {
        Argument {
            optional: true,
            ..self
        }
    }

    const fn repeated(self) -> Argument {
        Argument {
            repeated: true,
            ..self
        }
    }

    const fn after(self, keyword: &'static CStr) -> Argument {
        Argument {
            keyword: Some(keyword),
            ..self
        }
    }

    pub fn least_words(&self) -> i32 {
        let own = match self.kind {
            _ if self.optional => return 0,
            Keyword => 0,
            OneOf(parts) => parts.iter().map(Argument::least_words).min().unwrap_or(0),
            Block(parts) => parts.iter().map(Argument::least_words).sum(),
            _ => 1,
        };
        own + i32::from(self.keyword.is_some())
    }

    pub fn is_fixed(&self) -> bool {
        !(self.optional || self.repeated || matches!(self.kind, OneOf(_) | Block(_)))
    }
}

const fn argument(name: &'static CStr, kind: ArgumentKind) -> Argument {
    Argument {
        name,
        kind,
        keyword: None,
        optional: false,
        repeated: false,
    }
}

const fn keyword(name: &'static CStr, keyword: &'static CStr) -> Argument {
    argument(name, Keyword).after(keyword)
}

const KEY: Argument = argument(c"key", Key);
const QUANTITY: Argument = argument(c"quantity", Integer).optional();
const RESOURCE: Argument = argument(c"resource", Text);
const DURATION: Argument = argument(c"duration", Text);
const MS: Argument = keyword(c"ms", c"MS").optional();
const PEEK: Argument = keyword(c"peek", c"PEEK").optional();
const FORCE: Argument = keyword(c"force", c"FORCE").optional();
const DETAIL: Argument = keyword(c"detail", c"DETAIL").optional();

pub fn of_algorithm(algorithm: &Algorithm) -> Vec<&'static [Argument]> {
    const COUNT: Argument = argument(c"count", Integer);
    const PERIOD: Argument = argument(c"period", Text);
    const BURST: &[Argument] = &[
        KEY,
        argument(c"max_burst", Integer),
        COUNT,
        PERIOD,
        QUANTITY,
    ];
    const BUCKET: &[Argument] = &[KEY, argument(c"capacity", Integer), COUNT, PERIOD, QUANTITY];
    const WINDOW: &[Argument] = &[
        KEY,
        argument(c"limit", Integer),
        argument(c"window", Text),
        QUANTITY,
    ];
    const ALIGNMENT: &[Argument] = &[
        keyword(c"align", c"ALIGN").optional(),
        argument(c"zone", Text).after(c"TZ").optional(),
    ];
    const RESOLUTION: &[Argument] = &[argument(c"resolution", Text)
        .after(c"RESOLUTION")
        .optional()];
    const OPTIONS: &[Argument] = &[
        MS,
        PEEK,
        keyword(c"upto", c"UPTO").optional(),
        argument(c"penalty", Text).after(c"PENALTY").optional(),
    ];
    let (parameters, own_options) = match algorithm.shape {
        Shape::Burst => (BURST, &[][..]),
        Shape::Bucket => (BUCKET, &[][..]),
        Shape::Window => (WINDOW, &[][..]),
        Shape::AlignedWindow => (WINDOW, ALIGNMENT),
        Shape::LoggedWindow => (WINDOW, RESOLUTION),
    };
    vec![
        parameters,
        own_options,
        OPTIONS,
        if algorithm.can_force { &[FORCE] } else { &[] },
    ]
}

const LIMIT_CLAUSE: &[Argument] = &[
    KEY,
    argument(c"algorithm", Text),
    argument(c"argument", Text).repeated(),
];

pub const ALL: &[Argument] = &[
    argument(c"first", Block(LIMIT_CLAUSE)),
    argument(c"more", Block(LIMIT_CLAUSE))
        .after(c"AND")
        .optional()
        .repeated(),
    MS,
    PEEK,
    DETAIL,
];

const RULE_CLAUSE: &[Argument] = &[KEY, argument(c"dimension", Text), QUANTITY];

pub const CHECK: &[Argument] = &[
    argument(c"first", Block(RULE_CLAUSE)),
    argument(c"more", Block(RULE_CLAUSE))
        .after(c"AND")
        .optional()
        .repeated(),
    RESOURCE.after(c"RULE"),
    argument(c"name", Text).after(c"TIER").optional(),
    keyword(c"partial", c"PARTIAL").optional(),
    MS,
    PEEK,
    FORCE,
    DETAIL,
];

const LOCK: &[Argument] = &[
    argument(
        c"kind",
        OneOf(&[keyword(c"deny", c"DENY"), keyword(c"allow", c"ALLOW")]),
    ),
    argument(
        c"length",
        OneOf(&[DURATION, keyword(c"forever", c"FOREVER")]),
    ),
];

pub const OVERRIDE: &[Argument] = &[
    KEY,
    argument(
        c"action",
        OneOf(&[argument(c"lock", Block(LOCK)), keyword(c"clear", c"CLEAR")]),
    ),
];
pub const INSPECT: &[Argument] = &[KEY];
pub const RULES: &[Argument] = &[RESOURCE.optional()];
pub const SCALE: &[Argument] = &[RESOURCE, argument(c"factor", Number), DURATION];
pub const REPORT: &[Argument] = &[
    RESOURCE,
    argument(
        c"report",
        Block(&[argument(c"metric", Text), argument(c"value", Number)]),
    )
    .repeated(),
];
pub const TOP: &[Argument] = &[argument(c"count", Integer).optional()];
