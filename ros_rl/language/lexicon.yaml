# The model-written phrases that the parser knows, by their kind and their meaning. `|` separates them.
# Apostrophes are left out. The longest phrase wins, and nouns have a plural too.

verb:
  put: >-
    put | place | move | set | position | drop | lay | bring | shift | transfer | relocate | stick | pop | rest | slide |
    carry | deposit | plop | stand | sit | park | reposition | situate | balance | add | land | lower | tuck | scoot |
    drag | deliver | send | shove | nudge | plant | plonk | plunk | perch | slot | align | arrange | line | leave |
    release | let go of | bung | chuck | toss | dump | load | return | mount | putting | placing | moving | setting |
    positioning | dropping | shifting | bringing | laying | sticking | popping | sliding | transferring | drop off |
    stash | stow | store | nestle | settle | haul | lug | ferry | transport | install | insert | whack | slap | prop | seat | slip |
    station | cart | shuffle | scooch | scoot over | plopping | leaving | adding | carrying | laid | set down | lives | live
  take: take | get | fetch | collect | gather | taking | getting | fetching | go get | go and get
  lift: >-
    pick | grab | lift | grasp | grip | hold | raise | seize | scoop | snag | snatch | nab | retrieve | hoist |
    get hold of | take hold of | grab hold of | keep hold of | get a hold of | hold on to | hold onto | hang on to |
    hang onto | keep holding | reach for | picking | grabbing | lifting | holding | picked | lifted | held | pickup |
    pluck | clutch | clasp | elevate | grabbed | pinch | hold up
  remove: >-
    remove | discard | delete | eliminate | ditch | scrap | get rid of | dispose of | do away with |
    sweep | lose | removing | discarding | getting rid of | removed | gone | binned |
    junk | banish | evict | eject | binning | ditched | discarded | trashed | bin off | get shot of | to go away | has to go away
  clear: clear | tidy | clearing | tidying | cleared | clear up | clean up | clean off | cleaning up | cleanup
  clean: clean | wipe | cleaned | empty | emptied
  throw: throw | throwing | thrown
  stack: heap | stack | pile | stacking | piling | stacked | piled
  build: >-
    tower | a stack | a pile | one stack | one pile | single stack | single pile | neat stack | neat pile | tall stack |
    big stack | big pile | tall tower | big tower | nice tower | little tower | small tower | single tower | little stack | column | one tower | on top of each other | on each other |
    on top of one another | on one another | one on top of the other | one on top of another | atop one another
  find: find | locate | see | choose | select | use | using | start with | as for | look for | go to | spot | notice | look at
  keep: keep | spare | leave alone
  repeat: do the same | same | do likewise | likewise | ditto | followed by | repeat | too | as well | also

# These ask for a state, so that "is" after them is no statement.
request:
  "": >-
    i want to see | id like to see | i want to have | id like to have | can i ask you to | can i get you to | want | wants | need | needs | id like | would like | id love | would love | id prefer | should | must | ought |
    has to | have to | supposed | make sure | ensure | make | so | so that | until | such that | goes | go | going |
    belongs | belong | lets have | can i have | could i have | can we have | may i have | can i get | could i get |
    could we get | could we have | can we get | have | end up | ends up | ending up | be | can go | can be | could |
    is where | thats where | build | construct | create | form | building | making | assemble | is to go | is to be | is the one to |
    give me | make it so | i want to | i need to | id like to | it would be great if | is meant to | i expect | the goal is | my goal is | the result | i wish to have | i want to end up with |
    lets see | see that | see to it that | be sure | your job is | your task is | the next step is | the next move is | all you have to do is |
    what i want is | what you need to do is | next up is | arrange things so | arrange the blocks so | set things up so | rearrange them so | id be happy if |
    lie | finish | lands | winds up | id love it if | id like it if | ended up | can both go | can all go | can stay |
    begin with | finish with | end with | i think | needs to go | gotta | wanna | can you make | gets | went | better

relation:
  "on": >-
    on | onto | on to | on top | on top of | ontop | ontop of | atop | upon | above | on the top of | on the very top | on the top |
    to the top of | onto the top of | on its top
  in: in | into | in to | inside | inside of | within
  next to: >-
    next to | beside | besides | by | near | near to | alongside | along side | close to | adjacent to | against |
    side by side with | at the side of | to the side of | by the side of | touching | nearby | next door to
  left of: left of | left from | left side of | left hand side of | lefthand side of
  right of: right of | right from | right side of | right hand side of | righthand side of
  behind: behind | in back of | back of | rear of | far side of | beyond
  in front of: in front of | infront of | in front | front of | near side of | ahead of
  to: to
source: {"": from | off | off of | out of | from inside | from on top of | off the top of | from the top of}
away: {"": away | out}
vague: {"": out of the way | aside}
bin:
  "": >-
    bin | trash | trash can | trashcan | trash bin | garbage | garbage can | garbage bin | rubbish | rubbish bin |
    dustbin | waste | waste bin | wastebasket | recycling
table: {"": table | tabletop | table top | desk | desktop | workspace | work space | surface | work surface | work area | bench | workbench | area | scene}
there: {"": there | in there | on there}

# Parts of a description.
color:
  red: red | crimson | scarlet
  blue: blue | navy
  green: green
  yellow: yellow
  orange: orange
  purple: purple | violet
  cyan: cyan | turquoise | teal | aqua
  pink: pink
  white: white
  grey: grey | gray | silver
  black: black
shape:
  cube: cube | square | cubic | box
  cuboid: cuboid | bar | beam
  plank: plank | board | slab
  halfcube: half cube | halfcube | tile
  cylinder: cylinder | cylindrical | drum
  halfcylinder: half cylinder | halfcylinder | semicircle | semicircular | dome
  triangle: triangle | triangular | wedge | prism | roof | pointy | pointed
  arch: arch | arched | archway | bridge
  round: round | circular
  oblong: rectangle | rectangular | oblong
  hollow: bowl | dish | container
noun:
  block: block | brick | piece | shape | toy
  thing: thing | object | item | stuff | thingy | whatever
  one: one | guy | fella | fellow
size:
  big: big | bigger | biggest | large | larger | largest | huge | giant | chunky
  small: small | smaller | smallest | little | littler | littlest | tiny | tinier | tiniest | wee | mini | teeny
  medium: medium | mid sized | middle sized | mid size | midsize
  tall: tall | taller | tallest | highest
  flat: flat | flatter | flattest | lowest | thinnest | thin | short | shorter | shortest | skinny
  long: long | longer | longest
side:
  left: left | left corner | left end | left edge | leftmost | left most | left hand | lefthand | left side | left hand side
  right: right | right corner | right end | right edge | rightmost | right most | right hand | righthand | right side | right hand side
  front: front | frontmost | front most | foremost | forward
  back: back | rear | backmost | rearmost | back most
  middle: middle | centre | center | central | very middle
distance:
  near: nearest | closest | nearer | closer | nearest to | closest to | nearer to | closer to
  far: >-
    far | farthest | furthest | farther | further | most distant | farthest from | furthest from | farthest away |
    furthest away | farthest away from | furthest away from | further from | farther from | farthest to | furthest to
speaker: {"": me | us | where i am | where im standing | where im sitting}
ordinal: {"2": second, "3": third, "4": fourth}
number: {"2": two | both | pair of | 2, "3": three | 3, "4": four | 4, "5": five | 5, "6": six | 6}
determiner:
  the: the | a | an | my | our | your | whichever
  this: this | that
  these: these | those
  all: all | every | each | every single | every last | whole | entire
  any: any | either
  other: other | remaining | last | final
everything: {all: everything | anything | the lot | the whole lot | it all, other: everything else | others | the rest | whats left | whatever is left}
pronoun: {it: it | its, them: them | em | theyre}
except: {"": except | except for | apart from | other than | but | but not | but leave | but keep | save for | aside from | excluding | all but}
negated: {"": that isnt | that is not | which isnt | which is not | thats not | that arent | that are not | which arent}
which: {"": thats | that is | that looks like | shaped like | thats shaped like | that is shaped like | which is | that are | which are | sitting | standing | lying | located | that sits | resting}
copula: {"": is | are | sits | stands | lies | rests}
of: {"": of | with | together with | along with}
topping: {"": top | top off}
simile: {"": like}
separator:
  and: and | plus | ,
  then: then | after that | afterwards | afterward | after which | next | finally | lastly | once thats done | and so | . | ?

# These change nothing.
filler:
  "": >-
    please | pls | plz | kindly | thanks | thank you | thx | ta | cheers | many thanks | thanks a lot | thanks so much |
    for me | for us | now | right now | right away | first | firstly | first of all | first off | to start | to begin |
    just | simply | gently | carefully | slowly | neatly | nicely | quickly | quick | real quick | directly | immediately |
    exactly | straight | squarely | completely | totally | fully | really | very | ok | okay | alright |
    all right | hey | hi | hello | hiya | hi there | hey there | hello there | yo | oi | oh | um | uh | er | erm | hmm | well | yeah | yes | cool | great | good |
    nice | lovely | perfect | awesome | good morning | good afternoon | morning | robot | arm | gripper | claw | buddy | mate | pal | dear | love | friend | sir |
    sorry | excuse me | i | we | you | u | ya | id | im | wed | lets | let us | let | can you | could you | would you |
    will you | can u | could u | can we | could we | shall we | would | will | would you mind | do you mind | mind | if you can |
    if you could | if you would | if you dont mind | if you wouldnt mind | if you please | if possible | if thats ok |
    if thats okay | if its not too much trouble | if its no trouble | when you can | when youre ready | whenever youre ready |
    when you get a chance | when you get the chance | when you have a moment | when you get a moment | when you get a sec |
    when you have a sec | when youve got a moment | when youve got a sec | when youre done | once youre done |
    when thats done | when youve done that | once youve done that | while youre at it |
    dont forget to | remember to | be sure to | why dont you | why not | how about | what about | is it possible | would it be possible |
    are you able | be able | any chance | do you think | i was wondering if | i wonder if | i was hoping |
    itd be great if | would be great | itd be great | would be nice | it would be nice if | id appreciate it if | id appreciate it | id be grateful if |
    be so kind as | be so good as | be kind enough | be a dear | be a pal | be a love | be a star | do me a favor | do me a favour | go ahead | go and |
    come on | go on , | go on and | go on then | you can | you may | dont let go | dont drop it | without dropping it | ooh | ah | aw | hm | right then | now then | can ya | could ya | will ya | would ya | can you do that | if you get a chance |
    if you have a moment | if you have time | no rush | no hurry | anymore | any more | again | guys | man | dude | bro | bud | bot | champ | old chap | chop chop |
    good job | nice one | well done | good work | job | task | step | last step | bit | a bit | a little bit | slightly | softly | delicately | precisely |
    safely | securely | firmly | high | off the ground | aloft | up high | its side by side | two things | both of these things | whenever you can | as soon as you can | help me | help | try | time | its time | this time | your job | your task | the goal | feel free | start by | begin by |
    finish by | finish off by | to finish | up | down | over | across | around | together | somewhere | into place | in place | into position | a spot | the spot |
    the space | in the space | in the spot | a place | theres room | side | in the air | into the air | in your gripper | in the gripper | with your gripper | with the gripper |
    use the arm | use the gripper | use your gripper | for a moment | for a second | for a sec | for a bit | for now | a moment | a sec | steady | still | tight | one by one | one at a time |
    at once | and let go | colored | coloured | color | colour | shaped | sized | size | wooden | plastic | single | only | over there | here | at | for |
    way | all the way | keep it | keep it there | and release it | thatd be great | that would be great | as a next step | go round | bring round |
    all you have to do | what i want | what you need to do | do you want to | would you like to | can you manage | im asking you | you are going to | how about we |
    help me by | help me out by | continue by | go on by | consider | next up | the next step | the next move | in the end | by the end | at the end | can see | you can see | you see |
    biggest at the bottom | biggest on the bottom | largest at the bottom | largest on the bottom | biggest first | largest first |
    biggest to smallest | largest to smallest | from biggest to smallest | from largest to smallest | smallest on top | in any order | any order
  past: placed | moved | positioned
  done: done with | finished with | were done | all done | im done | im finished | all finished | in the way | in my way

# These put two clauses in order, if a verb follows.
order:
  before: before
  after: after | once | when | once youve | after youve | when youve | once you have | after you have | when you have
  first: but first | but before that | before that

# A sentence with one of these is no command, or asks for what the arm cannot do.
refused:
  a negation: >-
    not | dont | never | no | nothing | none | neither | nor | without | shouldnt | mustnt | cant | cannot | wont | doesnt |
    isnt | arent | didnt | wouldnt | stop | avoid | quit | cancel | forget | ignore | alone | instead | kidding | nope
  a condition: >-
    if | unless | whenever | while | whether | in case | depending | provided | or | maybe | perhaps | might |
    later | tomorrow | tonight | minutes | seconds | hour | wait | week | day | monday | noon | oclock | as long as | as soon as | only if | suppose | imagine | pretend | wish
  a correction: actually | i mean | rather | scratch that
  a question: what | whats | which | where | wheres | who | why | how | did | does | do you | have you | has | tell | know | think | check | count | say | said
  a plan of the speaker's: >-
    myself | ourselves | im going to | im gonna | i am going to | ill | i will | i shall | let me | lemme | i can | i could | i should | we will |
    im about to | i plan | im planning | im thinking | im trying | i have to | should i | shall i | can i | may i
  a statement: >-
    dont need | dont want | no longer need | was | were | already | yesterday | earlier | ive | had | been | fell | looks | seems | he | she | they | someone |
    somebody | thanks for | thank you for | i like | i love | i see | i can see | i have | theres | there is | there are | usually | always | often
  another relation: >-
    under | underneath | below | beneath | between | through | opposite | away from | far from | far away from | upside | sideways |
    on its side | diagonally | apart | halfway | bottom | floor | degrees | cm | mm | inches | row | circle | towards | toward | around the
  another action: >-
    rotate | turn | flip | spin | twist | tip | tilt | lean | roll | push | pull | knock | kick | hit | tap | touch | shake | wave | point |
    swap | switch | exchange | sort | pour | fill | open | close | cut | break | smash | crush | squeeze | squash | bend | paint | draw | write |
    glue | drill | wash | melt | burn | eat | drink | hide | cover | wrap | weigh | measure | bounce | juggle | hand | pass | give | show | describe |
    picture | photo | undo | sing | dance | play | unstack | topple | destroy | fling | hurl | catch | balanced | attach | screw | hang
