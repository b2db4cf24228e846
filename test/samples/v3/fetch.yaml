# The cube may be gripped only on the pad in the middle of the table, and the arm must end out of the way.
version: 1
goal: [cube_in_bowl, parked]
fleeting: [over_cube, parked]
skills:
  push-to-pad: {consumes: [cube_off_pad], obtains: [cube_on_pad]}
  approach: {requires: [cube_on_pad], obtains: [over_cube]}
  grip: {consumes: [cube_on_pad, over_cube], obtains: [cube_gripped]}
  lift: {consumes: [cube_gripped], obtains: [cube_lifted]}
  deliver: {consumes: [cube_lifted], obtains: [cube_in_bowl]}
  park: {obtains: [parked]}
