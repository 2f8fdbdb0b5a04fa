# Model-written, to show the format. It is not a validated scale.
title: Technology attitudes
axes:
  progress: {low: cautious, high: eager}
  control: {low: personal choice, high: public oversight}
statements:
  # One number is the weight of "strongly agree"; the other answers follow evenly.
  - {text: New technology should be adopted as fast as possible., weights: {progress: 1}}
  - {text: Machines that replace workers make society better off., weights: {progress: 1}}
  - {text: Genetically modified crops should be grown more widely., weights: {progress: 1}}
  - {text: Life was better before smartphones., weights: {progress: -1}}
  - {text: Cars that drive themselves are too risky for public roads., weights: {progress: -1}}
  - {text: Children learn more from books than from computers., weights: {progress: -1}}
  - {text: The government should license artificial intelligence., weights: {control: 1}}
  - {text: Social networks should be required to verify their users., weights: {control: 1}}
  - {text: The police should be able to read encrypted messages., weights: {control: 1}}
  - {text: People should be free to fly drones without a permit., weights: {control: -1}}
  - {text: Parents alone should decide when a child gets a phone., weights: {control: -1}}
  # Four numbers are the weights from "strongly disagree" to "strongly agree".
  - {text: Patients should be allowed to try any untested treatment., weights: {control: [1, 0.5, -0.5, -1]}}
