//! The words of a case, in English and Chinese. At each place the longest phrase wins, and of two as long the first.

use tapproof_plan::ChangeAction::{
    self, Emoji, Empty, EmptyArray, EmptyObject, HugeNumber, ImageUnreachable, LongText, Missing, Null, SpecialChar,
    WrongType,
};

use self::Kind::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// A URL or a path, a method, or both.
    Request,
    /// In backticks.
    Code,
    Quoted,
    /// An alias, or a word that can only be a field: `data.price`, `unit_price`, `unitPrice`.
    Name,
    /// A Latin word that is not in the vocabulary.
    Word,
    /// A letter of another script that is not in the vocabulary.
    Letter,
    Act(ChangeAction),
    /// Words for an action that are as often about something a person does: `delete`, `has no`.
    Verb(ChangeAction),
    /// A word for this JSON value.
    Constant(&'static str),
    Number,
    /// `1,500`, which is one number or a list of two.
    Grouped,
    Length,
    Duration,
    Status,
    Delay,
    Timeout,
    Drop,
    Body(&'static str),
    Is,
    Set,
    Returns,
    /// The word "field".
    Field,
    /// A word such as "endpoint".
    Api,
    /// What follows it may well be a thing on the screen.
    Article,
    Filler,
    /// It narrows or reverses what is said, in a way that a case cannot carry.
    Hazard,
    And,
    Or,
    Each,
    Together,
    When,
    /// What ends a condition in Chinese.
    Meanwhile,
    Then,
    Arrow,
    Dash,
    /// A verb for what an app does.
    Outcome,
    Subject,
    Comma,
    Colon,
    Stop,
    Open,
    Close,
}

impl Kind {
    /// By itself, it says that something is done to a response.
    pub(super) fn is_effect(self) -> bool {
        matches!(self, Act(_) | Verb(_) | Length | Status | Delay | Timeout | Drop | Body(_))
    }
}

/// Each pattern is matched in any letter case, with a space standing for any white space. Within one, an alternative
/// must stand before any that is its beginning.
pub(super) const PHRASES: &[(Kind, &str)] = &[
    (Act(Missing), "missing|absent|omitted|removed|deleted|left out|undefined|does(?: not|n['’]t) exist"),
    (Act(Missing), "(?:not|isn['’]t|aren['’]t) (?:present|returned|sent|included|there)"),
    (Act(Missing), "不存在|缺失|缺少|丢失|被删除|(?:未|不|没有?)(?:返回|下发|传)"),
    (Verb(Missing), "removes?|deletes?|omits?|drop|without|lacks|(?:has|have|with) no|删除|删掉|去掉|移除|没有"),
    (Act(Null), "null|nil"),
    (Act(Empty), r#"(?:empty|blank)(?: (?:string|text))?|""|''|“”|空(?:值|串|字符串)?|置空|留空"#),
    (Act(EmptyArray), r"empty[ _](?:array|list)|(?:array|list) is empty|\[\s*\]|has no (?:items|elements|entries)"),
    (Act(EmptyArray), "空(?:数组|列表|集合)|(?:数组|列表)[为是]空"),
    (Act(EmptyObject), r"empty[ _](?:object|map|dictionary)|object is empty|\{\s*\}|空对象|对象[为是]空"),
    (Act(LongText), "(?:(?:very|too|extremely|overly|super) )?long[ _](?:text|string)|overlong"),
    (Act(LongText), "(?:very|too|extremely|overly|super) long|(?:超长|过长|很长)的?(?:文本|文字|文案|字符串?)?|长文本"),
    (Act(Emoji), r"emojis?(?:\s*表情)?|表情(?:符号)?"),
    (Act(SpecialChar), "special[ _](?:char(?:acter)?|symbol)s?|特殊(?:字符|符号)"),
    (Act(ImageUnreachable), "image[ _]unreachable|(?:broken|unreachable|dead) (?:image(?: url| link)?|url|link)"),
    (Act(ImageUnreachable), "图片(?:地址|链接)?(?:不可达|异常|失效|加载失败|无法加载)"),
    (Verb(ImageUnreachable), "unreachable|fails to load|(?:地址|链接)?(?:不可达|失效)|加载失败|无法加载"),
    (Act(WrongType), "(?:of )?(?:the |an? )?(?:wrong|incorrect)[ _]type|type (?:mismatch|is wrong)"),
    (Act(WrongType), "(?:数据)?类型(?:错误|不对|不正确|不匹配|异常)|错误的?(?:数据)?类型"),
    (Act(HugeNumber), "huge(?:[ _](?:number|value))?|(?:very|extremely) (?:large|big)(?: number| value)?"),
    (Act(HugeNumber), "(?:超大|极大)的?(?:数字|数值|整数|数|值)?|数值(?:过大|超大)"),
    (Constant("true"), "true"),
    (Constant("false"), "false"),
    (Constant("0"), "zero|零"),
    (Constant("-1"), "negative(?: number)?|负数|负值"),
    (Length, r"\d+(?:,\d{3})*\s*(?:char(?:acter)?s(?: long)?|个?字符?)"),
    (Number, r"-?[0-9]+(?:\.[0-9]+)?"),
    (Grouped, "-?[1-9][0-9]?(?:,[0-9]{3})+"),
    (Duration, r"[0-9]+(?:\.[0-9]+)?\s*(?:ms|milliseconds?|s|secs?|seconds?|mins?|minutes?|毫秒|秒钟?|分钟)(?:之?后)?"),
    (
        Status,
        r"(?:http(?: status)?|status|response status|http\s*状态码?|响应码|状态码|报错?)(?: code)?\s*(?:is|of|返回|[=:：为是])?\s*[0-9]{3}",
    ),
    (
        Status,
        r"[0-9]{3}\s*\(?(?:error|status(?: code)?|ok|no content|bad request|unauthori[sz]ed|forbidden|not found|too many requests|(?:internal )?server error|bad gateway|service unavailable|gateway time-?out|错误|状态码)\)?",
    ),
    (Status, "(?:internal )?server error|服务[器端](?:内部)?(?:错误|异常)"),
    (Delay, "delay(?:s|ed)?(?: by| for| of)?|takes|slow(?:ly)?|late|延迟|延时|耗时"),
    (Timeout, "(?:times?|timed) out|time-?out|never (?:answers|responds)|(?:网络)?超时|无响应"),
    (Drop, "(?:connection|request) (?:is |gets )?(?:dropped|drops|reset|lost|aborted|fails)|fails|dropped"),
    (Drop, "drops? (?:the )?(?:connection|request)|network (?:error|failure|is down)|server is (?:down|unreachable)"),
    (Drop, "断网|网络(?:异常|错误|中断|断开)|连接被?(?:中断|断开|重置|失败)|断开连接|(?:请求|调用)失败"),
    (
        Body(""),
        "empty (?:response body|body|response)|(?:response body|response) is empty|no body|空响应体?|响应体为空",
    ),
    (
        Body(r#"{"cut": "#),
        r"(?:invalid|malformed|broken|not(?: valid)?) json|(?:非法|无效|不是|非)的?\s*json|json\s*格式错误",
    ),
    (
        Is,
        "is|are|was|were|be|being|becomes?|as|(?:comes?|came) back(?: as)?|has|have|contains?|includes?|gets|为|是|包含|含有?|带有?",
    ),
    (Set, "=+|＝|to|equals?|set to|changed to|replaced (?:by|with)|(?:设置?|修?改|置|变|替换)[为成]|等于"),
    (Returns, "returns?|returned|(?:responds?|answers?|repl(?:y|ies))(?: with)?|fails with|gives|返回了?|下发"),
    (Field, "fields?|keys?|propert(?:y|ies)|attributes?|字段名?|属性"),
    (Field, r"(?:field|字段)\s*[:：]"),
    (Api, "api|endpoint|request|call|response|server|backend|service|接口|请求|响应|服务[端器]|后端"),
    (Article, "the|an?|its|my|set|change|make"),
    (
        Filler,
        "in|of|from|for|on|with|this|that|same|so|it|after|mock(?:ed|s)?|simulate|intercept|modify|verify|check|test|ensure",
    ),
    (Filler, "对应|相应|模拟|构造|拦截|修改|设置|验证|检查|测试|数据中|结果中|这个|[的中里内将把让使被对在值该此]"),
    (Hazard, "(?:on|in) the (?:first|second|third|next|last) page"),
    (Filler, r"(?:on|in) the [a-z]+(?: [a-z]+)? (?:page|screen|tab)|在\p{Han}{1,8}(?:页面?|界面)[上中]?"),
    (
        Hazard,
        r"not?|never|non|neither|nor|cannot|[a-z]+n['’]t|may|might|can|could|only|except|unless|but|until|skip|ignore",
    ),
    (Hazard, "first|second|third|last|one|some|other|than|more|less|instead|[0-9]+(?:st|nd|rd|th)|[<>≠≤≥]|!="),
    (Hazard, "[不非未无没勿仅只除但第可]|首[个条项]|最后|允许|大于|小于|超过|部分|某|其中|跳过|忽略"),
    (And, r"and|&+|\+|并且?|而?且|和|与|以?及"),
    (Or, "or|[/、]|或者?"),
    (Each, "each|either|in turn|separately|one at a time|分别|依次"),
    (Together, "all|both|together|at once|同时|都|均|全部"),
    (When, "when(?:ever)?|if|given|in case|当|如果|若|假如"),
    (Meanwhile, "的?时候?|的?情况下|[之以]?后"),
    (Then, r"then|expect(?:ed|s|ation)?(?: result| behaviou?r)?(?: that)?(?:\s*[:：])?"),
    (Then, r"则|那么|(?:期望|预期)(?:结果)?(?:\s*[:：])?"),
    (Arrow, r"[-=]+>|[→⇒➜]"),
    (Dash, r"-+|[—–]+"),
    (Outcome, "should(?:n['’]t)?|must(?:n['’]t)?|shall|will|won['’]t|shows?|displays?|renders?|hides?|says|sees?"),
    (Outcome, "(?:is|are) (?:not )?(?:shown|displayed|visible|hidden)|appears?|crash(?:es)?|falls? back|stays|keeps"),
    (Outcome, "应[该当]?|需要?|必须|显示|展示|提示|出现|隐藏|崩溃|闪退|白屏|兜底|跳转|弹出|正常"),
    (Subject, "page|app|screen|ui|页面|界面|客户端|应用"),
    (Comma, "[,，]"),
    (Colon, "[:：]"),
    (Stop, "[.;!。；！]"),
    (Open, "[(（]"),
    (Close, "[)）]"),
];
