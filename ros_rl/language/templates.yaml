# A model-written grammar, from which training samples its sentences.
# Choices are separated by `|`, and may be empty. <name> expands another entry, and ? is an out-of-vocabulary word.
# {a} is the block to be moved, and {b} the reference.

# Parts of a request.
put: >-
  put | put | put | place | place | move | move | set | position | drop | lay | stack | bring | shift | transfer |
  relocate | leave | stick | pop | rest | slide | carry | take | deposit | arrange | get | plop | stand | sit | park |
  line | reposition | situate | locate | pile | balance | add | land | lower | tuck | scoot | drag | deliver | send |
  shove | nudge | plant | plonk | perch | slot | align | keep | ? | ?
putting: >-
  putting | placing | moving | setting | positioning | stacking | dropping | shifting | bringing | laying | ?
placed: >-
  put | placed | moved | set | positioned | stacked | located | dropped | sitting | resting | standing | lying | ?
take: >-
  pick up | pick up | take | grab | lift | get | fetch | grasp | find | pick | lift up | hold | grip | locate |
  collect | ? | get hold of | take hold of | reach for | go get | scoop up | raise | ? up | ? for | go to | start with
  | use | choose | select
then: "and | and | and then | , then | then | , | , and | , and then | , now | , after that | and just"
way: >-
  | | | | | | | | down | over | up | back | across | gently | carefully | neatly | down gently | somewhere | just | ?
it: "it | it | it | it | that | that one | this | that block | the block"
before: >-
  | | | | | | | | | please | please , | now | now , | next , | next | then | first | first , | finally , | ok | okay ,
  | ok , now | hey robot , | robot , | hey , | hi , | just | kindly | go ahead and | go and | carefully | gently |
  slowly | alright , | so | and now | lastly , | also | when youre ready , | if you can , | if you dont mind , | after
  that , | for the next step , | do me a favor and | right , | be a dear and | simply | as a next step , | whenever
  you can , | last step , | ? | ? , | ? ? ,
ask: >-
  can you | could you | would you | will you | could you please | can you please | would you please | can we | shall
  we | lets | i want you to | i need you to | id like you to | i would like you to | you should | you need to | you
  can | we need to | try to | try and | your job is to | your task is to | the goal is to | the next step is to | its
  time to | time to | why dont you | help me | is it possible to | would you be able to | do you think you could | are
  you able to | i was hoping you could | remember to | dont forget to | be sure to | all you have to do is | see if
  you can | any chance you could | use the gripper to | why not | what i want is for you to | id appreciate it if you
  could | it would be great if you could | ? to | i want to | can i ask you to | can i get you to | would it be
  possible to | do you want to | would you like to | would you be so kind as to | can you manage to | i wonder if you
  could | i was wondering if you could | im asking you to | id be grateful if you would | you could | we should | feel
  free to | make sure to | make sure you | what you need to do is | you are going to | please can you | how about you
  | how about we
suggest: >-
  would you mind | do you mind | how about | what about | try | start by | finish by | begin by | mind | could you try
  | help me by | help me out by | ? by | continue by | go on by | what do you think about | do you feel like | can i
  trouble you with | im thinking of | the next step is | your job is | consider | next up is
after: >-
  | | | | | | | | | | please | , please | for me | now | thanks | , thanks | , thank you | , ok | , will you | , would
  you | if you can | , if possible | for me , please | next | right now | carefully | gently | when you can | at the
  end | when youre done | this time | instead | too | as well | and let go | and leave it there | and release it | ,
  if you dont mind | ? | , ? ?
should: >-
  should | should | needs to | has to | must | ought to | is supposed to | can | will | is to | is going to | is meant
  to
be: >-
  be | be | go | go | sit | end up | rest | stand | lie | be <placed> | get <placed> | move | land | come | finish | ?
is: "is | is | sits | ends up | goes | rests | stands | lies | is <placed> | gets <placed> | lands | winds up | ?"
want: >-
  i want | i need | id like | i would like | i would love | we need | we want | id prefer | i expect | lets have | can
  i have | could i get | can we have | i want to see | id like to have | id like to see | have | lets get | give me |
  the goal is | the result should be | the next move is | i want to end up with | finish with | end with | lets see |
  i wish to have | my goal is to have | we should have | there should be | can you get | try to get | how about
sure: >-
  make sure | make sure that | ensure | ensure that | see that | see to it that | make it so | make it so that | be
  sure | arrange things so | arrange the blocks so that | set things up so that | rearrange them so | the goal is that
  | in the end , | when youre done , | by the end , | i think | id like it if | it would be great if | id be happy if
spot: "spot | space | place | position | area | empty space | free spot | location | destination | target"
where: "{relation} {b}"
act: >-
  <put> {a} <way> <where> | <put> {a} <where> | <put> {a} <where> | <put> down {a} <where> | <take> {a} <then> <put>
  <it> <way> <where> | <take> {a} <then> <put> <it> <way> <where> | <take> {a} <then> <put> <where> | pick {a} up
  <then> <put> <it> <way> <where> | <take> {a} <way> <then> <put> <it> <where> | <take> {a} off the table <then> <put>
  <it> <where> | <take> {a} , <put> it over <then> <put> it <where> | <take> {a} <then> release it <where> | <take>
  {a} <then> let go of it <where> | <put> {a} so that it <is> <where> | <put> {a} so it <is> <where> | <put> {a} until
  it <is> <where> | <put> {a} so its <where> | <put> {a} to <be> <where> | make {a} <be> <where> | <put> {a} <way> to
  the <spot> <where> | <put> {a} in the <spot> <where> | <put> {a} into position <where> | <put> {a} from where it is
  to <where> | <sure> {a} <is> <where> | <put> {a} , <putting> it <where> | <take> the <spot> <where> <then> <put> {a}
  there | look <where> <then> <put> {a} there | <take> {a} from its <spot> <then> <put> <it> <where> | <take> {a}
  <then> <put> it so its <where> | <take> {a} <then> <put> it so that it <is> <where> | <take> {a} <then> make sure it
  <is> <where> | <put> {a} in such a way that it <is> <where> | find {a} a <spot> <where> | <put> {a} out of the way ,
  <where> | get {a} <placed> <where> | <take> {a} <then> let it <be> <where>

# Requests for one move.
command: >-
  <act> | <act> | <act> | <act> | <act> | <ask> <act> | <ask> <act> | <ask> <act> | <ask> <act> | <suggest> <putting>
  {a} <way> <where> | <suggest> picking up {a} and <putting> it <where> | <want> {a} <where> | <want> {a} <placed>
  <where> | <want> {a} to <be> <where> | {a} <should> <be> <where> | {a} goes <where> | {a} belongs <where> | {a}
  <where> | {a} , <where> | {a} , <put> it <where> | <sure> {a} <is> <where> | could {a} <be> <where> | can {a} <be>
  <where> | see {a} <put> it <where> | you see {a} , <ask> <put> it <where> | as for {a} , it <should> <be> <where> |
  the <spot> for {a} is <where> | {a} is the one to <put> <where> | <take> {a} , it <should> <be> <where> | <take> {a}
  it goes <where> | after picking up {a} , <put> it <where> | once you have {a} , <put> it <where> | where {a}
  <should> <be> is <where> | what i want is {a} <where> | <where> , <put> {a} | <where> <put> {a} | <where> , <ask>
  <put> {a} | <where> , please <put> {a} | <where> goes {a} | <where> is where {a} <is> | <where> is where {a}
  <should> <be> | <where> is where <want> {a} | <where> , <want> {a} | <where> <should> <be> {a} | in the <spot>
  <where> , <put> {a} | the <spot> <where> is for {a} | <put> <where> {a} | the <spot> <where> is where {a} <is> |
  <where> , thats where you <put> {a} | what goes <where> is {a} | <want> {a} <placed> so its <where> | let {a} <be>
  <where> | {a} would <be> better <where> | {a} <should> <be> <where> , so <put> it there | the ? place for {a} is
  <where> | {a} is in the wrong place , <put> it <where> | theres a <spot> <where> , <put> {a} there | see the <spot>
  <where> thats where {a} <is> | <where> is the <spot> for {a} | <where> is a good <spot> for {a} , <put> it there |
  <want> {a} , and i want it <where> | <take> {a} , i want it <where> | its {a} that <is> <where> | <ask> have {a}
  <placed> <where>

# What the arm must not act on.
bad: >-
  take a picture of | take a look at | look at | think of | imagine |
  throw | smash | break | paint | toss | hide | destroy | hit | spin | shake | crush | glue | draw | count | knock |
  flip | rotate | turn | push | tip | kick | drill | cut | tap | touch | weigh | wave | describe | remove | ignore |
  wash | melt | bang | photograph | squeeze | avoid | show me
not: >-
  dont | do not | never | please dont | dont ever | you must not | you shouldnt | i dont want you to | try not to |
  lets not | no need to | you dont have to | you cant | be careful not to | make sure you dont | never ever | you may
  not | dont you dare | dont ? | dont you ? | do not , ? ? , | whatever you do , dont | id rather you didnt | you
  should not | you are not allowed to | under no circumstances | i told you not to | could you not | remember not to |
  we cant | you wont | i never said | no , dont
wonder: >-
  is | why is | isnt | was | is there | tell me if | tell me whether | check whether | check if | i wonder if | who
  put | why did you <put> | did you <put> | have you <placed> | how far is | do you see | can you see | what if i
  <put> | when was | i already <placed> | i <placed> | yesterday i saw | thanks for <putting> | stop <putting> | avoid
  <putting> | quit <putting>
elsewhere: >-
  under | below | underneath | beneath | inside | into | through | at | away from | far from | off | off of | from |
  around | with | and | or | instead of | like | ? | ? of | on the ? of | to the ? of | out of
chat: >-
  hello | hi there | good morning | how are you | thanks | what time is it | stop | go home | wait | open the gripper
  | undo that | what can you do | tell me a joke | what do you see | how many blocks are there | build a tower | clear
  the table | nice job | tidy up | who are you | move it | put it there | stack the blocks | make a row | never mind |
  yes | no | help | cancel | do it again | the weather is nice today | ? | ? ? | ? the ? | ? ? ?
other: >-
  <not> <act> | <not> <act> | <wonder> {a} <where> | <wonder> {a} <where> | <bad> {a} <where> | <ask> <bad> {a}
  <where> | <put> {a} <elsewhere> {b} | <put> {a} <elsewhere> {b} | <take> {a} <elsewhere> {b} | <bad> {a} <elsewhere>
  {b} | <take> {a} <then> <put> it <elsewhere> {b} | <take> {a} <then> <bad> it | <chat> | <chat> | <ask> <chat> |
  <put> {a} <way> | <take> {a} | <bad> {a} | <ask> <take> {a} | <put> {a} {relation} | <put> <where> | <put> it
  <where> | {a} | {a} <elsewhere> {b} | <put> {a} {b} | <put> {a} there | <put> {a} to the left | <put> {a} on the
  table | where is {a} | what color is {a} | <where> | what is <where> | is {a} bigger than {b} | swap {a} <elsewhere>
  {b} | i like {a} | leave {a} alone | <not> touch {a} | {a} is <where> | {a} is already <where> | {a} was <where> |
  {a} <should> not <be> <where> | {a} shouldnt <be> <where> | {a} doesnt go <where> | i dont want {a} <where> | <put>
  {a} anywhere but <where> | <put> {a} , but not <where> | <put> {a} not <where> | <sure> {a} is not <where> | <sure>
  {a} isnt <where> | {a} fell <where> | leave {a} where it is | <act> <then> <act> | <act> <then> {a} <where> | <put>
  {a} and {b} <where> | <put> {a} between {b} and {b} | <put> {a} <where> and <where> | <put> {a} <where> or {b} |
  <put> everything <where> | <put> all the blocks <where>

# Words that may slip in anywhere, and change nothing.
idle: "? | ? | ? | really | just | now | please | then | also | actually | you | ,"

# Relations.
near: "| | | | | | right | directly | just | immediately | exactly | straight"
on: >-
  on | on | on | onto | on top of | on top of | atop | upon | on to | on the top of | above | up on | on top | to the
  top of
next to: >-
  next to | next to | beside | beside | by | near | alongside | close to | adjacent to | against | up against | near
  to | side by side with | at the side of | to the side of | touching | along side | nearby
left of: >-
  left of | to the left of | to the left of | on the left of | on the left side of | to the left side of | left from |
  at the left of | on the left hand side of
right of: >-
  right of | to the right of | to the right of | on the right of | on the right side of | to the right side of | right
  from | at the right of | on the right hand side of
behind: >-
  behind | behind | behind | in back of | at the back of | to the rear of | on the far side of | beyond | to the back
  of
in front of: >-
  in front of | in front of | in front of | infront of | to the front of | on the near side of | at the front of

# Blocks.
block: "block | block | block | one | one | piece | object | thing | brick | item | toy | shape"
plain: "| | | | | | | | | | | | | | little | wooden | toy | nice | other"
the: "the | the | the | the | the | the | that | this | a |"
cube: "cube | cube | cube | square block | box | cubic block"
cuboid: "cuboid | cuboid | long block | bar | rectangular block | beam"
plank: "plank | plank | board | slab | flat block"
half cube: "halfcube | tile"
cylinder: "cylinder | cylinder | round block | drum | cylindrical block"
half cylinder: "halfcylinder | semicircle | dome | semicircular block"
triangle: "triangle | triangle | wedge | prism | roof | triangular block"
arch: "arch | arch | bridge | arched block"
purple: "purple | purple | purple | violet"
cyan: "cyan | cyan | cyan | turquoise | teal | aqua"
